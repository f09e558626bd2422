// Lets one process of a host do what should be done once, with no file to clean up.
#pragma once

#include <string>

#include "nccl_skew/trace/records.h"

namespace nccl_skew {

// The turn is a name among the abstract sockets of the network namespace. It passes on when its holder lets go or
// dies, and a forked child does not keep it. One thread may use an object.
class HostTurn {
 public:
  explicit HostTurn(const std::string& name);
  // One for each job and host.
  HostTurn(const std::string& subject, const trace::Process& process);
  HostTurn(const HostTurn&) = delete;
  HostTurn& operator=(const HostTurn&) = delete;
  ~HostTurn() { release(); }

  // Takes the turn if it is free. Never blocks.
  bool held();
  void release();

 private:
  std::string address_;
  int slot_ = -1;
};

}  // namespace nccl_skew
