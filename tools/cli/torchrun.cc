#include "cli/torchrun.h"

#include <string_view>

#include "nccl_skew/file.h"

namespace nccl_skew::cli {
namespace {

bool is_torchrun(std::span<const std::string> command) {
  if (command.empty()) return false;
  const std::string_view program = std::string_view(command[0]).substr(command[0].rfind('/') + 1);
  if (program == "torchrun") return true;
  return program.starts_with("python") && command.size() > 2 && command[1] == "-m" &&
         (command[2] == "torch.distributed.run" || command[2] == "torch.distributed.launch");
}

bool is_one(std::string_view nodes) { return nodes == "1" || nodes == "1:1"; }

}  // namespace

// The script's own options are searched too, which can only err towards false. torchrun takes any unambiguous prefix
// of an option's name, and its defaults from the PET_* variables.
bool is_one_node_torchrun(std::span<const std::string> command) {
  if (!is_torchrun(command)) return false;
  if (const std::string nodes = environment("PET_NNODES"); !nodes.empty() && !is_one(nodes)) return false;
  for (std::size_t i = 1; i < command.size(); ++i) {
    const std::string_view word = command[i];
    const std::size_t equals = word.find('=');
    if (!word.starts_with("--nn") || !std::string_view("--nnodes").starts_with(word.substr(0, equals))) continue;
    const bool one = equals != std::string_view::npos ? is_one(word.substr(equals + 1))
                                                      : i + 1 < command.size() && is_one(command[i + 1]);
    if (!one) return false;
  }
  return true;
}

}  // namespace nccl_skew::cli
