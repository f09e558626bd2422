// A trace file's chunks: in order, or found by bisection.
#pragma once

#include "chunk_cursor.h"
#include "seek.h"
