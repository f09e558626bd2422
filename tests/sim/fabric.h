// Moves one operation's data, step by step. Within a host that takes a fixed time. Between hosts each step is a
// message.
#pragma once

#include "sim/history.h"
#include "sim/noise.h"

namespace sim {

struct Member {
  int rank;
  Act* act;
  double finish = 0;  // the true one
};
using Members = std::vector<Member>;

class Fabric {
 public:
  Fabric(const Plan& plan, History& history);

  // Each fills in the members' stops, finishes and packets. `step` is the training step, which faults depend on.
  void all_reduce(Members& members, int step);
  void chain(Members& members, bool from_root, int step);  // a broadcast from, or a reduce to, the first member
  void send(Members& pair, int step);
  // Each member's act is the first of its kernel; the others follow it in pairs of send and receive.
  void all_to_all(Members& members, int step);

 private:
  struct Host {
    std::vector<Member*> members;
    double ready = 0;
  };
  struct Hop {
    Member* from;
    Member* to;
    int channel;
    int index;
    int count;
    std::uint64_t bytes;
  };
  struct Wire {
    Link link;
    double latency;
    double* fastest;  // in the history
  };
  Wire& wire_of(const Link& link);
  std::vector<Host> hosts_of(Members& members, int channel) const;
  void ring(std::vector<Host>& hosts, int channel, std::uint64_t bytes);
  void tree(std::vector<Host>& hosts, int channel, std::uint64_t bytes);
  // When the message arrives, if its data is ready at `ready` and the link is free at `free`.
  double carry(const Hop& hop, double ready, double free);
  double posted(const Member& receiver) const;
  double fault_delay(const Link& link, double usual);
  void finish(Member& member, int channel, double stamped, double finished) const;
  int position(const Member& member) const;

  const Plan& plan_;
  History& history_;
  Noise noise_;
  int step_ = 0;
  std::vector<std::vector<Wire>> wires_;  // by sender
  std::vector<double> exit_biases_;
};

inline bool active(const Fault& fault, int step) {
  return step >= fault.first_step && step <= fault.last_step && (step - fault.first_step) % fault.every == 0;
}

}  // namespace sim
