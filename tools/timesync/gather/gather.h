// Clocks' series from the user's paths, or from watching this machine.
#pragma once

#include "from_record.h"
#include "inputs.h"
#include "watch.h"
