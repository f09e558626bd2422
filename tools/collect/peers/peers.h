// Collectors that share a job. Each stores what it is sent. The one with the job's lowest rank borrows the others'
// streams, and analyses all of it.
//
// No collector knows the others' jobs. Each claims the communicators of which it lacks members, and a stream goes to
// the most senior claim on any of its communicators. So a job gathers in one place, a communicator at a time.
#pragma once

#include "borrowing.h"
#include "lending.h"
