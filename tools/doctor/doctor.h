// What `nccl-skew doctor` looks at. It changes nothing on the machine.
#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace nccl_skew::doctor {

// A fault costs the trace or endangers the job, and a warning costs accuracy or may do either. A note is a limit that
// is good to know.
enum class Status { kOk, kNote, kWarning, kFault };

struct Check {
  std::string name;  // several may share one
  Status status = Status::kOk;
  std::string finding;
  std::string mend;
};
using Checks = std::vector<Check>;

struct Nccl {
  int version = 0;  // zero if none was found
  std::string path;
  std::string torch;  // the version of the PyTorch that loads it, if one does
};

// The one in `library`, else the one that `python`'s PyTorch loads, else the one on the library path.
Nccl check_nccl(const std::string& library, const std::string& python, Checks& checks);
void check_nccl_bugs(const Nccl& nccl, Checks& checks);
// `installed` is this installation's plugin, or empty if it is missing.
void check_plugin(const Nccl& nccl, const std::string& installed, Checks& checks);
void check_shared_memory(Checks& checks);
// With no count of ranks, there is one for each GPU.
void check_cpus(const Nccl& nccl, std::optional<int> ranks, Checks& checks);
void check_folder(const std::string& folder, Checks& checks);
void check_clocks(Checks& checks);

void write_text(std::ostream& out, const Checks& checks);
void write_json(std::ostream& out, const Nccl& nccl, const Checks& checks);

// A variable as NCCL will see it: from the environment, else from its configuration files.
struct Variable {
  std::string value;
  std::string file;  // empty for the environment
  bool set = false;
};
Variable nccl_variable(const std::string& name);
Variable configured_variable(const std::string& name);

}  // namespace nccl_skew::doctor
