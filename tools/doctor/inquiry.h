// Questions whose answers mean running or loading other people's code. Each is asked in a child process, so that a
// crash or a hang is an answer too.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "doctor.h"

namespace nccl_skew::doctor {

class Answer {
 public:
  // From the lines that read "nccl-skew NAME VALUE". `ending` stands in for an "error" that the child did not live to
  // give.
  Answer(const std::string& output, const std::string& ending);
  // Empty if it was not given.
  std::string operator[](const std::string& name) const;
  int number(const std::string& name) const;

 private:
  std::map<std::string, std::string> facts_;
};

// "path", "version" if it is an NCCL, "profiler" with the newest interface if it is a profiler, or "error".
Answer ask_library(const std::string& name);

// "torch" with its version, and NCCL's "path" and "version". Else "absent" or "error".
Answer ask_pytorch(const std::string& python);

}  // namespace nccl_skew::doctor
