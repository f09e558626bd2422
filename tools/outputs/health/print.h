#pragma once

#include <ostream>

#include "verdict.h"

namespace nccl_skew::health {

// It fits a screen, unless `everything` is asked for.
void write_text(std::ostream& out, const Health& health, bool everything);
void write_json(std::ostream& out, const Health& health);

// Both return the hosts that they left out, because their names are not safe to pass to a command.
std::vector<std::string> write_slurm(std::ostream& out, const Health& health);
std::vector<std::string> write_kubernetes(std::ostream& out, const Health& health);

}  // namespace nccl_skew::health
