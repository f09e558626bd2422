// Keeps an analysis going for each running job, and logs its findings as they begin and end.
#pragma once

#include "monitor.h"
