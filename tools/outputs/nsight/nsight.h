// A timeline for Nsight Systems: as NVTXT, replayed under nsys, or merged into a report.
#pragma once

#include "merge.h"
#include "nsys/nsys.h"
#include "nvtxt.h"
#include "replay.h"
