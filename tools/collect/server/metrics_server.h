// Answers GET /metrics and /healthz. One thread serves all clients and waits for none, so idle or slow ones hold nobody
// up.
#pragma once

#include <functional>
#include <memory>

#include "nccl_skew/wire/client.h"

namespace nccl_skew::collect {

struct MetricsSettings {
  wire::Address address;
  std::string token_file;  // if empty, loopback needs no token and any other address the user's private one
};

class MetricsServer {
 public:
  static constexpr std::size_t kMaxClients = 64;  // beyond which the oldest goes, and first one that has asked nothing
  static constexpr std::size_t kMaxRequestBytes = 16 << 10;
  static constexpr Nanos kPatience = 30 * kSecond;

  // Both functions are called on the thread that runs this. Throws Error or WireError.
  MetricsServer(const MetricsSettings& settings, std::function<std::string()> page, std::function<bool()> is_alive);
  ~MetricsServer();

  // As it is bound, and with the token's file if there is one.
  const MetricsSettings& settings() const;
  // Until `stop`, which is for any thread.
  void run();
  void stop();

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace nccl_skew::collect
