// One channel's share of one operation. Covered: ring collectives, tree all-reduce and send/receive; Simple and LL.
#pragma once

#include <functional>

#include "kernel/connection.h"
#include "kernel/function.h"

namespace rig {

// `thread0_done` is called where a real kernel's thread 0 finishes early: in a tree, once it has reduced upward.
void run_collective(const Channel& channel, char* work, const Function& function,
                    const std::function<void()>& thread0_done);

// Returns whether this channel had a part in it.
bool run_message(const Channel& channel, char* work, Connection::Direction direction);

}  // namespace rig
