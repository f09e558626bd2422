// Finds a role's step in its ranks' kernels, and gathers the instances of each position to learn its edges from.
#include "edges.h"
#include "graph/cadence/cadence.h"

namespace nccl_skew {
namespace {

using Kernels = std::span<const KernelNode>;

std::optional<Program> find_step(Kernels kernels, bool by_size) {
  std::vector<Beat> beats;
  for (const KernelNode& kernel : kernels) {
    beats.push_back({.signature = by_size ? kernel.signature : kernel.token,
                     .bytes = static_cast<std::uint64_t>(kernel.bytes),
                     .time = kernel.stamped || beats.empty() ? kernel.finish : beats.back().time,
                     .pause = to_nanos(kernel.pause)});
  }
  const std::optional<Cadence> cadence = find_cadence(beats);
  if (!cadence) return std::nullopt;
  // A typical step: some have an operation more.
  std::vector<std::size_t> starts;
  for (std::size_t i = 0, seen = cadence->head_start; i + 1 < beats.size(); ++i) {
    if (beats[i].signature == cadence->signature && ++seen % cadence->every == 0) starts.push_back(i + 1);
  }
  std::vector<std::pair<std::size_t, std::size_t>> steps;
  for (std::size_t i = 1; i < starts.size(); ++i) {
    const auto step = kernels.subspan(starts[i - 1], starts[i] - starts[i - 1]);
    if (std::ranges::none_of(step, [](const KernelNode& k) { return k.follows_hole || k.out_of_turn; }))
      steps.emplace_back(step.size(), starts[i - 1]);
  }
  if (steps.empty()) return std::nullopt;
  const auto [length, first] = median(steps);
  return Program(kernels.subspan(first, length), kernels[first + length]);
}

// A queued kernel may be slow to start, as on a GPU that is shared. Unlike compute's, such gaps vary by much of their
// length. They are told only where they are tiny beside the wait before them.
void learn_latencies(std::span<const std::vector<KernelNode>> samples, std::span<Program::Position> positions) {
  constexpr Nanos kLongestLatency = kMillisecond;
  std::vector<std::vector<Nanos>> gaps(positions.size());
  std::vector<std::size_t> counts(positions.size());
  for (const std::vector<KernelNode>& kernels : samples) {
    for (std::size_t i = 1; i < kernels.size(); ++i) {
      const KernelNode& previous = kernels[i - 1];
      if (kernels[i].position == kNobody) continue;
      ++counts[kernels[i].position];
      const Nanos gap = kernels[i].arrival - previous.finish;
      if (kernels[i].launched_ahead && previous.tail == 0 && gap > 0 &&
          gap < std::min((previous.finish - previous.arrival) / 32, kLongestLatency))
        gaps[kernels[i].position].push_back(gap);
    }
  }
  for (std::size_t position = 0; position < positions.size(); ++position) {
    std::vector<Nanos>& own = gaps[position];
    if (own.size() < 8 || 4 * own.size() < counts[position]) continue;
    const Nanos middle = quantile(own, 0.5);
    if (8 * (quantile(own, 0.75) - quantile(own, 0.25)) > middle)
      positions[position].latency = static_cast<float>(4 * middle);
  }
}

}  // namespace

Program learn_program(std::span<std::vector<KernelNode>> samples) {
  constexpr std::size_t kMostInstances = 40;  // of one rank
  const Kernels longest =
      longest_burst(Kernels(*std::ranges::max_element(samples, {}, &std::vector<KernelNode>::size)));
  std::optional<Program> program = find_step(longest, true);
  if (!program) program = find_step(longest, false);
  if (!program) return {};

  for (std::vector<KernelNode>& kernels : samples) {
    Program::Cursor cursor;
    program->label(kernels, cursor);
  }
  learn_latencies(samples, program->positions());

  std::vector<std::vector<Instance>> instances(program->positions().size());
  for (std::vector<KernelNode>& kernels : samples) {
    std::vector<std::size_t> taken(instances.size());
    for (std::size_t i = 0, sound = 0; i < kernels.size(); ++i) {
      KernelNode& kernel = kernels[i];
      const float latency = kernel.position != kNobody ? program->positions()[kernel.position].latency : 0;
      kernel.edges.behind = queued_behind(kernels, i, latency);
      kernel.queued = kernel.edges.behind != 0;
      kernel.ready = kernel.queued ? kernels[i - 1].ready : kernel.arrival;
      sound = !kernel.stamped || kernel.out_of_turn ? 0 : kernel.follows_hole ? 1 : sound + 1;
      if (sound > kLookBack && kernel.position != kNobody && taken[kernel.position] < kMostInstances)
        instances[kernel.position].push_back({kernels, i, taken[kernel.position]++});
    }
  }
  learn_edges(program->positions(), instances);
  return std::move(*program);
}

}  // namespace nccl_skew
