#include "graph.h"

namespace nccl_skew {
namespace {

using Sight = KernelNode::Sight;

// With nothing learned, compute is taken to wait for whatever has finished, unless the previous kernel still runs.
Edges guess_edges(std::span<const KernelNode> kernels, std::size_t index) {
  const std::uint8_t last = last_finished(kernels, index);
  const bool overlaps = index > 0 && kernels[index - 1].stamped && !kernels[index - 1].precedes(kernels[index]);
  return {1, overlaps ? last : std::uint8_t{1}, last};
}

// A stream runs its kernels in order, and so does a communicator, whatever streams it is given.
std::uint8_t find_lane(std::span<const KernelNode> kernels, std::size_t index, std::uint8_t learned) {
  const KernelNode& kernel = kernels[index];
  return last_finished(kernels, index, [&](const KernelNode& earlier, std::size_t back) {
    return earlier.communicator == kernel.communicator || (kernel.stream != 0 && earlier.stream == kernel.stream) ||
           back == learned;
  });
}

// The GPU's other kernels show when the input was ready, and what compute waited for.
void use_input(std::span<KernelNode> kernels, std::size_t index, const Call& call) {
  KernelNode& kernel = kernels[index];
  Edges& edges = kernel.edges;
  const Nanos computed = kernel.arrival - to_nanos(call.input_age);
  // A learned edge is kept for the replay, unless it would have made compute pause and none was seen.
  const bool idle_edge =
      edges.awaited > 1 && edges.awaited <= index && kernels[index - edges.awaited].finish <= kernels[index - 1].ready;
  edges = {1, call.awaited == 0 && idle_edge ? edges.awaited : call.awaited, edges.behind};
  if (kernel.queued) {
    kernel.ready = computed;
  } else if (const std::uint8_t last = last_finished(kernels, index);
             last != 0 && kernels[index - last].finish > computed) {
    edges.awaited = last;  // it was the host that waited
  }
}

// A kernel that missed its segment stands where it does not belong, and is not counted.
void skip_out_of_turn(std::span<const KernelNode> kernels, std::size_t index, std::uint8_t& edge) {
  for (std::size_t back = 1; back <= std::min<std::size_t>(edge, index) && edge + 1U < kReach; ++back)
    edge += kernels[index - back].out_of_turn ? 1 : 0;
}

// An edge that this instance contradicts, or whose end is not known, is dropped. False if the work then has no start.
bool prune_edges(std::span<KernelNode> kernels, std::size_t index) {
  KernelNode& kernel = kernels[index];
  Edges& edges = kernel.edges;
  bool sound = !kernel.out_of_turn && std::max(edges.base, edges.awaited) <= index;
  for (std::size_t back = 0; sound && back < std::max(edges.base, edges.awaited); ++back)
    sound = !kernels[index - back].follows_hole || kernels[index - back].out_of_turn;
  sound = sound && kernels[index - edges.base].stamped &&
          (edges.awaited == 0 || kernels[index - edges.awaited].finish_known);
  if (!sound) {
    edges = {0, last_finished(kernels, index), edges.behind};
    for (std::size_t back = std::min(index, kReach - 1); back > 0; --back) {
      if (kernels[index - back].stamped) edges.base = static_cast<std::uint8_t>(back);
    }
  } else if (edges.awaited != 0 && !kernels[index - edges.awaited].precedes(kernel)) {
    edges.awaited = 0;
  }
  return sound;
}

// Now and then a queued kernel is slow to start. The gap is then still tiny beside the time for which it stood there.
bool started_slowly(std::span<const KernelNode> kernels, std::size_t index) {
  const KernelNode& kernel = kernels[index];
  const KernelNode& ahead = kernels[index - kernel.edges.behind];
  return kernel.edges.behind != 0 && kernel.launch < ahead.finish &&
         kernel.arrival - ahead.finish <
             std::min((ahead.finish - kernel.start) / threshold::kStoodPerGap, threshold::kLongestLaunchGap);
}

void link(std::span<KernelNode> kernels, std::size_t index, const Program& program, const Call& call) {
  KernelNode& kernel = kernels[index];
  // An operation that is not part of the step moves all the earlier ones back.
  const bool placed =
      kernel.position != kNobody && index > 0 &&
      (kernels[index - 1].position != kNobody || program.positions()[kernel.position].edges.always_queued);
  kernel.edges = placed ? program.positions()[kernel.position].edges : guess_edges(kernels, index);
  Edges& edges = kernel.edges;
  const std::uint8_t ahead = queued_behind(kernels, index, placed ? program.positions()[kernel.position].latency : 0);
  kernel.queued = ahead != 0;
  edges.behind = kernel.queued ? ahead : find_lane(kernels, index, edges.behind);
  kernel.ready = kernel.arrival;
  const bool input_known = call.input_age >= 0;
  if (input_known) use_input(kernels, index, call);
  skip_out_of_turn(kernels, index, edges.base);
  skip_out_of_turn(kernels, index, edges.awaited);
  const bool sound = prune_edges(kernels, index);
  kernel.start = start_of(kernels, index);
  kernel.queued = kernel.queued || (!input_known && started_slowly(kernels, index));
  if (edges.awaited == edges.behind && !input_known) kernel.queued = false;  // the gap is its work, however short
  if (!sound) {
    kernel.sight = Sight::kNone;
    return;
  }

  const KernelNode& base = kernels[index - edges.base];
  const bool vague_start =
      base.ready_is_bound &&
      (edges.awaited == 0 || kernels[index - edges.awaited].finish + to_nanos(base.slack) < base.arrival);
  if (kernel.queued && !input_known) {
    kernel.sight = Sight::kHidden;
    kernel.ready = kernel.start;
    kernel.ready_is_bound = vague_start || !edges.always_queued;
  } else {
    kernel.sight = vague_start ? Sight::kVague : Sight::kExact;
    kernel.ready = std::max(kernel.ready, kernel.start);
  }
}

}  // namespace

void Graph::extend(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment) {
  roles_.learn(layout, outcomes);
  timed_calls_ = time_calls(layout, outcomes, alignment);
  for (const Index rank : shard_.ranks())
    list_kernels(layout, outcomes, rank, timed_calls_.by_rank[rank], chains_[rank]);
  programs_.label(timed_calls_, chains_);
  for (const Index rank : shard_.ranks()) {
    Chain& chain = chains_[rank];
    const Program& program = programs_.of(rank);
    Lookahead<Call::kBlame, TimedCall> ahead(timed_calls_.by_rank, rank);
    prefetch(chain.kernels);
    for (std::size_t index = chain.carried; index < chain.kernels.size(); ++index) {
      ahead.step();
      if (const KernelNode& kernel = chain.kernels[index]; kernel.stamped)
        link(chain.kernels, index, program, *timed_calls_.by_rank[rank][kernel.call].call);
    }
  }
}

bool Graph::overlaps() const {
  const auto runs_on = [](const Program::Position& at) {
    return at.edges.awaited != 1 && (!at.edges.always_queued || at.presumed > 0);
  };
  for (Index rank = 0; rank < shard_.job().ranks.size(); ++rank) {
    if (roles_.of(rank) == rank && std::ranges::count_if(program(rank).positions(), runs_on) > 2) return true;
  }
  return false;
}

}  // namespace nccl_skew
