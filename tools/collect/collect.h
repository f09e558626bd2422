// The collector, and what it shows.
#pragma once

#include "collector.h"
#include "display.h"
