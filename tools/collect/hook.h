// Runs a site's command for each finding that begins, one at a time, so that it can hold up nothing else.
#pragma once

#include <atomic>
#include <functional>

#include "mailbox.h"
#include "model/report/report.h"

namespace nccl_skew::collect {

class Hook {
 public:
  static constexpr Nanos kPatience = 60 * kSecond;
  static constexpr std::size_t kMostWaiting = 100;

  // Words may be quoted as for a shell, but none is run. Empty is no command. Throws Error.
  Hook(const std::string& command, std::function<void(std::string)> log);

  // For any thread.
  void post(const std::string& job, const Report& report, const Finding& finding);
  void run(const std::atomic<bool>& stopping);

 private:
  std::string call(const std::string& input, const std::atomic<bool>& stopping);

  std::vector<std::string> words_;
  const std::function<void(std::string)> log_;
  Mailbox<std::string> waiting_{kMostWaiting};
};

}  // namespace nccl_skew::collect
