// What excess cost: who waited for it, and how much sooner the job would have ended without it.
#pragma once

#include "ledger.h"
#include "what_if.h"
