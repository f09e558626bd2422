// What hosts were doing, from marks and from their threads' counters.
#pragma once

#include "stalls.h"
#include "timelines.h"
