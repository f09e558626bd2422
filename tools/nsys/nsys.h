// Finds and runs the user's Nsight Systems.
#pragma once

#include "installation.h"
#include "run_nsight.h"
