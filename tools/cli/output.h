#pragma once

#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "cli/temporary.h"

namespace nccl_skew::cli {

// Standard output, or a file that appears only once it is whole. Ctrl-C and errors leave the old file as it was.
class Output {
 public:
  // Opens at once, so that an unwritable place is reported before the work. Refuses to replace one of `inputs`.
  explicit Output(std::string path, const std::vector<std::string>& inputs = {});
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;

  std::ostream& stream();
  void commit();

 private:
  std::string path_;
  std::optional<Temporary> temporary_;  // none when writing in place, as to a pipe
  std::ofstream file_;
};

// A line on standard error.
void complain(std::string_view message);

}  // namespace nccl_skew::cli
