#include "sim/fabric.h"

#include <algorithm>
#include <limits>

namespace sim {
namespace {

constexpr double kRelay = 1.5 * kUs;  // through a host, from one message to the next
constexpr double kInHost = 8 * kUs;   // a whole operation's fixed cost
constexpr double kPosting = 3 * kUs;  // from a launch until the proxy has posted its receives

bool contains(const auto& items, const auto& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}
double on_nvlink(std::uint64_t bytes) { return kInHost + static_cast<double>(bytes) / kNvlinkBytesPerNs; }

}  // namespace

Fabric::Fabric(const Plan& plan, History& history)
    : plan_(plan), history_(history), noise_(plan.seed ^ 0xfab), wires_(plan.ranks()) {
  for (int rank = 0; rank < plan.ranks(); ++rank) exit_biases_.push_back(noise_.exit_bias());
}

int Fabric::position(const Member& member) const {
  const auto& ranks = history_.groups[member.act->group].ranks;
  return static_cast<int>(std::lower_bound(ranks.begin(), ranks.end(), member.rank) - ranks.begin());
}

double Fabric::fault_delay(const Link& link, double usual) {
  double delay = 0;
  for (std::size_t i = 0; i < plan_.faults.size(); ++i) {
    const Fault& fault = plan_.faults[i];
    if (fault.type == FaultType::kSlowNetwork && active(fault, step_) &&
        (contains(fault.ranks, link.from) || contains(fault.ranks, link.to)))
      delay += usual * fault.size;
    if (!active(fault, step_) || !contains(fault.links, link)) continue;
    // A shared path is congested in about half of the steps, the same ones for all its links.
    const bool congested = Noise(plan_.seed + 1000 * i + static_cast<std::uint64_t>(step_)).chance(0.5);
    if (fault.type == FaultType::kJitteryLink) delay += noise_.uniform(0, 2 * fault.size);
    if (fault.type == FaultType::kSlowLink || fault.type == FaultType::kSlowNic) delay += fault.size;
    if (fault.type == FaultType::kSharedPath && congested) delay += fault.size;
  }
  return delay;
}

Fabric::Wire& Fabric::wire_of(const Link& link) {
  auto& wires = wires_[link.from];
  const auto found = std::find_if(wires.begin(), wires.end(), [&](const Wire& wire) { return wire.link == link; });
  if (found != wires.end()) return *found;
  double& fastest = history_.fastest[link] = std::numeric_limits<double>::infinity();
  return wires.emplace_back(Wire{link, noise_.link_latency(), &fastest});
}

// The messages of real models are far larger than NCCL's buffers, so they move only while the receiver's kernel runs.
double Fabric::posted(const Member& receiver) const {
  return plan_.shape == Shape::kSerial ? receiver.act->launch + kPosting : receiver.act->start[0];
}

double Fabric::carry(const Hop& hop, double ready, double free) {
  const double begin = std::max({ready, free, posted(*hop.to)});
  if (plan_.host_of(hop.from->rank) == plan_.host_of(hop.to->rank)) return begin + on_nvlink(hop.bytes);
  const Link link{hop.from->rank, hop.to->rank, hop.channel};
  const Wire& wire = wire_of(link);
  const double usual = wire.latency + static_cast<double>(hop.bytes) / (kNetworkBytesPerNs * plan_.link_speed);
  const double time = usual + noise_.message() + fault_delay(link, usual);
  *wire.fastest = std::min(*wire.fastest, time);
  if (plan_.network_events) {
    const double arrived = begin + time;
    const double polling = plan_.host_of(link.from) == 0 ? plan_.first_hosts_polling : 0;
    const double completed = (plan_.rdma ? arrived + wire.latency : begin + kRelay) + polling;
    const auto channel = static_cast<std::uint8_t>(hop.channel);
    hop.from->act->packets.push_back(
        {position(*hop.to), channel, true, hop.index, hop.count, hop.bytes, ready, completed});
    hop.to->act->packets.push_back(
        {position(*hop.from), channel, false, hop.index, hop.count, hop.bytes, posted(*hop.to), arrived});
  }
  return begin + time;
}

void Fabric::finish(Member& member, int channel, double stamped, double finished) const {
  member.act->stop[channel] = stamped + exit_biases_[member.rank];
  member.finish = std::max(member.finish, finished + exit_biases_[member.rank]);
}

std::vector<Fabric::Host> Fabric::hosts_of(Members& members, int channel) const {
  std::vector<Host> hosts;
  for (Member& member : members) {
    if (hosts.empty() || plan_.host_of(hosts.back().members[0]->rank) != plan_.host_of(member.rank))
      hosts.emplace_back();
    hosts.back().members.push_back(&member);
    hosts.back().ready = std::max(hosts.back().ready, member.act->start[channel] + kRelay);
  }
  // Each channel goes through another GPU's NIC.
  for (Host& host : hosts)
    std::rotate(host.members.begin(), host.members.begin() + channel % std::ssize(host.members), host.members.end());
  return hosts;
}

void Fabric::ring(std::vector<Host>& hosts, int channel, std::uint64_t bytes) {
  const std::size_t size = hosts.size();
  const int steps = 2 * (static_cast<int>(size) - 1);
  std::vector<double> arrived(size);
  for (int step = 0; step < steps; ++step) {
    const std::vector<double> before = arrived;
    for (std::size_t from = 0; from < size; ++from) {
      const std::size_t to = (from + 1) % size;
      const Hop hop{hosts[from].members[0],
                    hosts[to].members[0],
                    channel,
                    step,
                    steps,
                    std::max<std::uint64_t>(bytes / size, 16)};
      arrived[to] = carry(hop, std::max(hosts[from].ready, before[from] + kRelay), before[to]);
    }
  }
  for (std::size_t host = 0; host < size; ++host) {
    const double done = std::max(arrived[host], hosts[host].ready) + kRelay;
    for (Member* member : hosts[host].members) finish(*member, channel, done, done);
  }
}

// A binary heap of hosts, mirrored on the second channel so that its leaves are the first's inner nodes.
void Fabric::tree(std::vector<Host>& hosts, int channel, std::uint64_t bytes) {
  if (channel % 2 == 1) std::reverse(hosts.begin(), hosts.end());
  const int chunks = bytes > 4096 ? 4 : 1;
  const std::size_t size = hosts.size();
  const auto hop = [&](std::size_t from, std::size_t to, int chunk) {
    return Hop{hosts[from].members[0],
               hosts[to].members[0],
               channel,
               chunk,
               chunks,
               std::max<std::uint64_t>(bytes / chunks, 16)};
  };
  std::vector<double> reduced(size);
  std::vector<double> up(size);
  std::vector<double> down(size);
  for (int chunk = 0; chunk < chunks; ++chunk) {
    for (std::size_t host = size; host-- > 0;) {
      reduced[host] = hosts[host].ready;
      for (std::size_t child = 2 * host + 1; child < std::min(size, 2 * host + 3); ++child)
        reduced[host] = std::max(reduced[host], up[child] + kRelay);
      if (host > 0) up[host] = carry(hop(host, (host - 1) / 2, chunk), reduced[host], up[host]);
    }
    down[0] = reduced[0];
    for (std::size_t host = 1; host < size; ++host)
      down[host] = carry(hop((host - 1) / 2, host, chunk), down[(host - 1) / 2] + kRelay, down[host]);
  }
  for (std::size_t host = 0; host < size; ++host) {
    for (Member* member : hosts[host].members) {
      // Thread 0 is done once it has passed its share upward, which for most ranks is before any other host arrives.
      const double upward = member == hosts[host].members[0] ? reduced[host] : member->act->start[channel] + kRelay;
      finish(*member, channel, plan_.nccl_version < 23100 ? upward : down[host] + kRelay, down[host] + kRelay);
    }
  }
}

void Fabric::all_reduce(Members& members, int step) {
  step_ = step;
  const std::uint64_t bytes = members[0].act->bytes / kChannels;
  double slowdown = 0;
  for (const Fault& fault : plan_.faults) {
    if (fault.type == FaultType::kSlowGroup && active(fault, step) &&
        fault.ranks == history_.groups[members[0].act->group].ranks)
      slowdown += fault.size;
  }
  for (int channel = 0; channel < kChannels; ++channel) {
    std::vector<Host> hosts = hosts_of(members, channel);
    const bool as_tree = plan_.tree && hosts.size() > 1;
    for (Member& member : members)
      member.act->algorithm = as_tree ? nccl_skew::Algorithm::kTree : nccl_skew::Algorithm::kRing;
    if (hosts.size() > 1) {
      as_tree ? tree(hosts, channel, bytes) : ring(hosts, channel, bytes);
      continue;
    }
    const double done = hosts[0].ready + on_nvlink(bytes) + noise_.message() + slowdown;
    for (Member& member : members) finish(member, channel, done, done);
  }
}

// The data is small, so each rank passes it on without waiting for the next to arrive.
void Fabric::chain(Members& members, bool from_root, int step) {
  step_ = step;
  for (int channel = 0; channel < kChannels; ++channel) {
    double available = 0;
    for (std::size_t i = 0; i < members.size(); ++i) {
      Member& member = members[from_root ? i : members.size() - 1 - i];
      member.act->algorithm = nccl_skew::Algorithm::kRing;
      available = std::max(available, member.act->start[channel]) + kInHost;
      finish(member, channel, available, available);
    }
  }
}

void Fabric::send(Members& pair, int step) {
  step_ = step;
  for (int channel = 0; channel < kChannels; ++channel) {
    // The message is larger than the buffers, so the sender too waits for the receiver's kernel.
    const double arrived = carry({&pair[0], &pair[1], channel, 0, 1, pair[0].act->bytes / kChannels},
                                 pair[0].act->start[channel] + kRelay, 0);
    const double done = std::max(arrived, pair[1].act->start[channel] + kInHost) + kRelay;
    for (Member& member : pair) finish(member, channel, done, done);
  }
}

void Fabric::all_to_all(Members& members, int step) {
  step_ = step;
  const std::size_t size = members.size();
  std::vector<double> sent(size);
  std::vector<double> received(size);
  for (std::size_t from = 0; from < size; ++from) {
    for (std::size_t round = 1; round < size; ++round) {
      const std::size_t to = (from + round) % size;
      Member sender{members[from].rank, members[from].act + 2 * (round - 1)};
      Member receiver{members[to].rank, members[to].act + 2 * (round - 1) + 1};
      const double arrived = carry({&sender, &receiver, 0, 0, 1, sender.act->bytes}, sender.act->start[0] + kRelay, 0);
      if (round == 1) sent[from] = sender.act->start[0] + kInHost;
      received[to] = std::max({received[to], arrived, receiver.act->start[0] + kInHost});
    }
  }
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t act = 0; act < 2 * (size - 1); ++act) {
      Member part{members[i].rank, members[i].act + act};
      for (int channel = 0; channel < kChannels; ++channel)
        finish(part, channel, sent[i] + kRelay * 2, received[i] + kRelay * 2);
      members[i].finish = part.finish;
    }
  }
}

}  // namespace sim
