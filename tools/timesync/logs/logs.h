// Time daemons' logs, as one series for each clock.
#pragma once

#include "log_file.h"
