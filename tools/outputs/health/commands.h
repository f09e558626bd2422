// What a scheduler is to be told. nccl-skew only prints it.
#pragma once

#include <ostream>

#include "verdict.h"

namespace nccl_skew::health {

// Each returns the hosts that it left out, because their names are not safe to pass to a command.
using LeftOut = std::vector<std::string>;

LeftOut write_slurm(std::ostream& out, const Health& health);
LeftOut write_kubernetes(std::ostream& out, const Health& health);
// These two drain.
LeftOut write_scontrol(std::ostream& out, const Health& health);
LeftOut write_kubectl(std::ostream& out, const Health& health);

// For hosts with plain names.
void write_scontrol_resume(std::ostream& out, const std::vector<std::string>& hosts);
void write_kubectl_resume(std::ostream& out, const std::vector<std::string>& hosts);

}  // namespace nccl_skew::health
