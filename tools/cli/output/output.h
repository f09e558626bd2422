#pragma once

#include <sys/stat.h>

#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "model/skipped.h"
#include "terminal/temporary.h"
#include "text/log.h"

namespace nccl_skew::cli {

// Standard output, or a file that appears only once it is whole. Ctrl-C and errors leave the old file as it was.
class Output {
 public:
  // Opens at once, so that an unwritable place is reported before the work. Refuses to replace a trace, or one of
  // `inputs`. What it replaces keeps its permissions.
  explicit Output(std::string path, const std::vector<std::string>& inputs = {});
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;

  std::ostream& stream();
  void commit();

 private:
  std::string path_;
  std::optional<Temporary> temporary_;  // none when writing in place, as to a pipe
  std::optional<struct stat> replaced_;
  std::ofstream file_;
};

// `asked` if there is one, else what the file's name ends in, else text. Throws UsageError.
std::string choose_format(const std::string& asked, const std::string& path, bool has_html);

// On standard error.
void mention(const Skipped& skipped);

}  // namespace nccl_skew::cli
