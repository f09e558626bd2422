// What `nccl-skew clock` finds, as one web page.
#pragma once

#include <ostream>

#include "clock/model.h"

namespace nccl_skew::html {

void write_html(std::ostream& out, const timekeeping::ClockReport& report);

}  // namespace nccl_skew::html
