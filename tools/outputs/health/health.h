// Which hosts and links to avoid, for people and for schedulers.
#pragma once

#include "commands.h"
#include "evidence.h"
#include "print.h"
