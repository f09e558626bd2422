#pragma once

#include <ostream>

#include "verdict.h"

namespace nccl_skew::health {

// It fits a screen, unless `everything` is asked for.
void write_text(std::ostream& out, const Health& health, bool everything);
void write_json(std::ostream& out, const Health& health);

}  // namespace nccl_skew::health
