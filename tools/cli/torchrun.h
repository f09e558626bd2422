#pragma once

#include <span>
#include <string>

namespace nccl_skew::cli {

// Whether the command is a torchrun that starts its whole job on this machine. False wherever that is in doubt.
bool is_one_node_torchrun(std::span<const std::string> command);

}  // namespace nccl_skew::cli
