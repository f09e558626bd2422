// One finding as Markdown, for a ticket.
#pragma once

#include <ostream>

#include "outputs/words/words.h"

namespace nccl_skew {

// `bundle` is the name of its evidence, if there is one.
void write_ticket(std::ostream& out, const Report& report, const Finding& finding, const std::string& bundle);

}  // namespace nccl_skew
