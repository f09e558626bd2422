#include "stalls.h"

namespace nccl_skew {

namespace {

int octave_of(Nanos size) { return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(size))); }

HostTime usual_of(const std::vector<HostTime>& peers) {
  const auto median_of = [&](auto part) { return median(to_vector(peers, part)); };
  HostTime usual;
  // Throttling is the whole cgroup's, so peers see the same.
  for (const int part : {HostTime::kQueued, HostTime::kIo, HostTime::kMajorFaults, HostTime::kMinorFaults})
    usual.parts[part] = median_of([&](const HostTime& peer) { return peer.parts[part]; });
  for (const HostTime& peer : peers) {
    for (const auto& phase : peer.phases)
      usual.phases[phase.first] = median_of([&](const HostTime& one) { return one.in(phase.first); });
  }
  return usual;
}

}  // namespace

void StallSums::add_to_group(Index group, Nanos excess) {
  const auto own = std::ranges::find(groups, group, &std::pair<Index, Nanos>::first);
  own != groups.end() ? void(own->second = wrapping_add(own->second, excess))
                      : void(groups.emplace_back(group, excess));
}

void StallSums::merge(const StallSums& more) {
  for (const auto& [group, excess] : more.groups) add_to_group(group, excess);
  if (more.worst.size > worst.size) worst = more.worst;
  launches += more.launches;
  late += more.late;
  watched += more.watched;
  extra.add(more.extra);
}

void Stalls::for_each_launch(Graph& graph, const Workload& workload, auto each) const {
  for (const Index rank : shard_.ranks()) {
    const std::span<const KernelNode> kernels = graph.chain(rank).fresh();
    const std::vector<TimedCall>& timed_calls = graph.timed_calls().by_rank[rank];
    const TimedCall* previous = nullptr;
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      if (!kernels[i].stamped) continue;
      const Work& work = workload.by_rank[rank][i];
      const Nanos excess = to_nanos(work.sure_excess);
      const bool late = work.origin == Origin::kHost && excess >= threshold::kShortestStall;
      const TimedCall* timed = &timed_calls[kernels[i].call];
      const auto since = [&] { return previous != nullptr ? launch_time(*previous->call) : launched_[rank]; };
      each(rank, *timed, excess, late, since);
      previous = timed;
    }
  }
}

// For each operation with a late launch, from a few of the members that were on time.
std::vector<std::vector<HostTime>> Stalls::gather_peers(const Layout& layout, Graph& graph,
                                                        const Workload& workload) const {
  constexpr std::size_t kPeers = 5;
  std::vector<std::vector<HostTime>> peers(layout.operations().size());
  if (!layout.workers().any(!timelines_.empty())) return peers;
  std::vector<char> wanted(peers.size());
  for_each_launch(graph, workload, [&](Index, const TimedCall& timed, Nanos, bool late, auto) {
    if (late) wanted[timed.operation] = 1;
  });
  layout.agree(wanted, [](char& into, char more) { into = std::max(into, more); });
  for_each_launch(graph, workload, [&](Index rank, const TimedCall& timed, Nanos, bool late, auto since) {
    if (late || wanted[timed.operation] == 0) return;
    const std::size_t stride = std::max<std::size_t>(layout.operations()[timed.operation].size / kPeers, 1);
    if (static_cast<std::size_t>(timed.call->position) % stride != 0) return;
    const Timeline* timeline = timelines_.of(layout.job().ranks[rank].process);
    if (timeline != nullptr && since())
      peers[timed.operation].push_back(timeline->during(since(), launch_time(*timed.call)));
  });
  layout.agree(peers, [](auto& into, const auto& more) { append(into, more); });
  return peers;
}

void Stalls::count(const Launch& launch, const std::vector<HostTime>& peers, std::map<int, StallSums>& all) const {
  StallSums& sums = all[octave_of(launch.excess)];
  const Call& call = *launch.timed->call;
  sums.add_to_group(call.communicator, launch.excess);
  if (!launch.late && launch.excess <= sums.worst.size) return;
  const Timeline* timeline = timelines_.of(shard_.job().ranks[launch.rank].process);
  const trace::Mark* mark = timeline != nullptr ? timeline->mark_at(launch_time(call)) : nullptr;
  StallSums one{{launch.excess, call.arrival, mark != nullptr ? mark->step : -1, mark != nullptr ? mark->phase : ""}};
  if (launch.late) {
    one.launches = 1;
    one.late = launch.excess;
    if (timeline != nullptr && launch.since) {
      one.watched = timeline->watched() ? launch.excess : 0;
      one.extra = timeline->during(launch.since, launch_time(call));
      one.extra.add(usual_of(peers), -1);
      // The stall may lie in the step before the launch's.
      if (const std::string* phase = one.extra.phase_over(launch.excess / 2)) {
        one.worst.phase = *phase;
        one.worst.step = timeline->step_of(*phase, launch.since, launch_time(call));
      }
    }
  }
  sums.merge(one);
}

void Stalls::add(const Layout& layout, Graph& graph, const Workload& workload) {
  const std::vector<std::vector<HostTime>> peers = gather_peers(layout, graph, workload);
  for_each_launch(graph, workload, [&](Index rank, const TimedCall& timed, Nanos excess, bool late, auto since) {
    if (excess >= threshold::kSmallestFinding)
      count({rank, &timed, late ? since() : RawTime{}, excess, late}, peers[timed.operation], sums_[rank]);
  });
  for (const Index rank : shard_.ranks()) {
    if (!layout.calls_of(rank).empty()) launched_[rank] = launch_time(*layout.calls_of(rank).back().call);
  }
}

// Rank 0's checkpoints may be far larger than its fault.
StallSums Stalls::around(const std::vector<Index>& ranks, Nanos size) const {
  StallSums all;
  for (const Index rank : ranks) {
    if (!sums_.contains(rank)) continue;
    for (const auto& [octave, sums] : sums_.at(rank)) {
      if (octave >= octave_of(size * 2 / 3) && octave <= octave_of(size) + 1) all.merge(sums);
    }
  }
  return all;
}

}  // namespace nccl_skew
