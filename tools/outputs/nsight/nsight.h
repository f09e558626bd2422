// A timeline for Nsight Systems: as NVTXT, replayed under nsys, or merged into a report.
#pragma once

#include "installation.h"
#include "merge.h"
#include "nvtxt.h"
#include "replay.h"
#include "run_nsight.h"
