// Learns which earlier event each arrival keeps a steady distance from.
//
// Compute is not seen, but steps repeat. Each guess at a kernel's edges predicts its arrival from the same rank's in
// the step before. Under the right guess the two differ only by the compute's own noise; under any other, also by what
// the rank waited for others in between. Since a long batch lengthens all of a step's compute, the prediction may be
// scaled by how much an earlier piece of work has grown.
//
// A GPU that is always a little quicker waits about as long in every step, which hides a wrong guess. So each arrival
// is also predicted from another rank's.
#include "graph/cadence/cadence.h"
#include "presume.h"

namespace nccl_skew {
namespace {

using Kernels = std::span<const KernelNode>;

// One rank's kernel at the position in hand.
struct Instance {
  Kernels kernels;
  std::size_t index;
  std::size_t nth;     // of its rank's, which follow each other
  bool vague = false;  // it goes on from a kernel that queued just this time, so from when is not known

  const KernelNode& back(std::size_t kernels_back) const { return kernels[index - kernels_back]; }
  bool queued() const { return back(0).queued; }
  // Under a guess, the length of the work before it, or before an earlier kernel.
  double length(Edges guess, std::size_t from = 0) const {
    Nanos start = back(from + guess.base).ready;
    if (guess.awaited != 0) start = std::max(start, back(from + guess.awaited).finish);
    return as_real(back(from).arrival - start);
  }
};

constexpr Edges kAfterPrevious{1, 1};
constexpr std::uint8_t kFurthestBase = 3;
constexpr std::size_t kFurthestScale = 5;
constexpr std::size_t kLookBack = kReach + kFurthestScale;

// An earlier piece of work, whose growth from one step to the next tells the batch's.
struct Scale {
  std::size_t back = 0;        // 0 for no scaling
  std::optional<Edges> edges;  // else those of the guess
};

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

// Compute takes time, so no arrival comes much sooner after what it waits for than it usually does.
bool is_refuted(const std::vector<Instance>& instances, Edges guess) {
  std::vector<double> lengths;
  for (const Instance& instance : instances) {
    if (!instance.queued()) lengths.push_back(instance.length(guess));
  }
  const double least = std::max(median(lengths) / 8, 0.0);
  // A small operation, such as the loss's, follows the one before with no compute between, and may be late even so.
  const bool may_follow_at_once = guess.awaited == 1 && !instances.front().back(0).is_large();
  const auto too_soon = std::ranges::count_if(instances, [&](const Instance& instance) {
    const double length = instance.length(guess);
    return length < -instance.back(std::max(guess.awaited, std::uint8_t{1})).slack ||
           (length < least && instance.queued() && !may_follow_at_once);
  });
  return 10 * static_cast<std::size_t>(too_soon) > instances.size();
}

// What is predicted, and from what. A queued kernel shows nothing.
using Pairs = std::vector<std::pair<const Instance*, const Instance*>>;

Pairs pair_steps(const std::vector<Instance>& instances) {
  Pairs pairs;
  for (const Instance* before = nullptr; const Instance& instance : instances) {
    if (instance.nth == 0) before = nullptr;
    if (instance.queued() || instance.vague) continue;
    if (before != nullptr) pairs.emplace_back(&instance, before);
    before = &instance;
  }
  return pairs;
}

// Two ranks differ in the same way in every step, so a few steps say all that there is to say.
Pairs pair_ranks(const std::vector<Instance>& instances) {
  constexpr std::size_t kSteps = 4;
  Pairs pairs;
  std::array<const Instance*, kSteps> before{};
  for (const Instance& instance : instances) {
    if (instance.nth >= kSteps || instance.queued() || instance.vague) continue;
    if (before[instance.nth] != nullptr) pairs.emplace_back(&instance, before[instance.nth]);
    before[instance.nth] = &instance;
  }
  return pairs;
}

// The logarithms of the predictions' errors, so that a stall weighs no more than any other miss.
std::vector<double> errors_of(const Pairs& pairs, Edges guess, const std::vector<Scale>& scales) {
  constexpr double kResolution = 1 * kMicrosecond;
  std::vector<double> best;
  double least = kInfinity;
  for (const Scale& scale : scales) {
    const auto size = [&](const Instance& instance) {
      return scale.back == 0 ? 1 : std::max(instance.length(scale.edges.value_or(guess), scale.back), 1.0);
    };
    std::vector<double> errors;
    for (const auto& [instance, before] : pairs) {
      const double growth = std::clamp(size(*instance) / size(*before), 0.1, 10.0);
      errors.push_back(std::log(std::abs(instance->length(guess) - growth * before->length(guess)) + kResolution));
    }
    if (const double sum = std::accumulate(errors.begin(), errors.end(), 0.0); sum < least) {
      least = sum;
      best = std::move(errors);
    }
  }
  return best;
}

// By a paired test, and on average by more than the margin.
bool clearly_smaller(const std::vector<double>& errors, const std::vector<double>& others, double margin = 0) {
  constexpr double kSigmas = 3;
  double sum = 0;
  double squares = 0;
  for (std::size_t i = 0; i < errors.size(); ++i) {
    sum += others[i] - errors[i];
    squares += (others[i] - errors[i]) * (others[i] - errors[i]);
  }
  return sum > kSigmas * std::sqrt(squares) && sum > margin * as_real(errors.size());
}

// Where the trace has no streams, this is what tells a kernel's lane.
std::uint8_t usually_behind(const std::vector<Instance>& instances) {
  std::array<std::size_t, kReach> counts{};
  for (const Instance& instance : instances) {
    if (instance.queued()) ++counts[instance.back(0).edges.behind];
  }
  const auto most = std::ranges::max_element(counts);
  return static_cast<std::uint8_t>(8 * *most > instances.size() ? most - counts.begin() : 0);
}

class Learner {
 public:
  Learner(std::vector<Program::Position>& positions, std::vector<std::vector<Instance>>& instances)
      : positions_(positions), instances_(instances), sightings_(positions.size()) {}

  void learn() {
    mark_vague();
    for (std::size_t position = 0; position < positions_.size(); ++position)
      prefetches_ = prefetches_ || begins_prefetch(position);
    for (std::size_t position = 0; position < positions_.size(); ++position) {
      if (!instances_[position].empty()) settle(position, choose_edges(position));
    }
    for (std::size_t position = 0; position < positions_.size(); ++position) add_prefetch(position);
    presume_hidden_work(sightings_, positions_);
  }

 private:
  std::size_t before(std::size_t position, std::size_t back) const {
    return (position + kReach * positions_.size() - back) % positions_.size();
  }
  const Instance& typical(std::size_t position) const { return instances_[position][instances_[position].size() / 2]; }

  // Where most are vague they are kept, since they are nearly all the evidence that there is.
  void mark_vague() {
    std::vector<bool> always(positions_.size());
    for (std::size_t position = 0; position < always.size(); ++position) always[position] = always_queued(position);
    for (std::size_t position = 0; position < always.size(); ++position) {
      std::vector<Instance*> vague;
      for (Instance& instance : instances_[position]) {
        std::size_t back = 1;
        while (back < kReach && instance.back(back).queued && always[before(position, back)]) ++back;
        if (!instance.queued() && instance.back(back).queued) vague.push_back(&instance);
      }
      if (2 * std::ssize(vague) >= std::ranges::count(instances_[position], false, &Instance::queued)) continue;
      for (Instance* instance : vague) instance->vague = true;
    }
  }

  double usual_length(std::size_t position, Edges edges) const {
    std::vector<double> lengths;
    for (const Instance& instance : instances_[position]) {
      if (!instance.queued()) lengths.push_back(instance.length(edges));
    }
    return median(lengths);
  }

  void settle(std::size_t position, Edges edges) {
    positions_[position].edges = edges;
    const KernelNode& kernel = typical(position).back(0);
    std::vector<float> launches;
    std::vector<float> intervals;
    for (const Instance& one : instances_[position]) {
      if (one.back(0).launch == kMinTime || one.back(1).launch == kMinTime) continue;
      launches.push_back(static_cast<float>(one.length(edges) - as_real(one.back(0).arrival - one.back(0).launch)));
      intervals.push_back(static_cast<float>(one.back(0).launch - one.back(1).launch));
    }
    sightings_[position] = {
        kernel.is_large() ? kernel.function : Function::kUnknown, static_cast<float>(usual_length(position, edges)),
        median(launches), median(intervals),
        2 * std::ranges::count(instances_[position], false, &Instance::queued) > std::ssize(instances_[position])};
  }

  // Scaled by nothing, by the two nearest pieces that are seen, and by the nearest under the same guess.
  std::vector<double> errors(std::size_t position, Edges guess) const {
    std::vector<Scale> scales{{}};
    for (std::size_t back = 1; back <= kFurthestScale && scales.size() < 4; ++back) {
      const Edges edges = positions_[before(position, back)].edges;
      if (edges.always_queued) continue;
      if (scales.size() == 1) scales.push_back({back});
      scales.push_back({back, edges});
    }
    std::vector<double> all = errors_of(pair_steps(instances_[position]), guess, scales);
    // Under a wrong guess the piece before holds nearly the same wait, which would then cancel.
    std::erase_if(scales, [](const Scale& scale) { return scale.back != 0 && !scale.edges; });
    std::ranges::copy(errors_of(pair_ranks(instances_[position]), guess, scales), std::back_inserter(all));
    return all;
  }

  // Compute goes on from further back only past side branches, which follow another kernel's finish closely.
  bool may_skip(std::size_t position, Edges guess) const {
    for (std::size_t back = 1; back < guess.base; ++back) {
      const std::size_t skipped = before(position, back);
      if (!positions_[skipped].edges.always_queued && 8 * sightings_[skipped].work > usual_length(position, guess))
        return false;
    }
    return guess.base == 1 || !positions_[before(position, guess.base - 1)].edges.always_queued;
  }

  // Where a pass begins with two all-gathers and no compute between them, the second is for a later layer.
  bool begins_prefetch(std::size_t position) const {
    if (instances_[position].empty()) return false;
    const KernelNode& previous = typical(position).back(1);
    const KernelNode& second = typical(position).back(2);
    return previous.queued && !second.queued && previous.function == Function::kAllGather &&
           second.function == Function::kAllGather;
  }

  // The pass goes on so, until the two all-gathers that begin the next.
  bool continues_prefetch(std::size_t position) const {
    const Instance& instance = typical(position);
    return prefetches_ && instance.back(0).function == Function::kAllGather &&
           instance.back(1).function == Function::kAllGather && positions_[before(position, 1)].edges.awaited == 2 &&
           !always_queued((position + 1) % positions_.size());
  }

  // The forward pass makes the longest gap between two of them.
  bool is_last_bucket(std::size_t position) const {
    const auto gap_after = [&](std::size_t from) {
      std::size_t gap = 1;
      while (positions_[(from + gap) % positions_.size()].token != positions_[from].token) ++gap;
      return gap;
    };
    const std::size_t own = gap_after(position);
    for (std::size_t other = position + own; other < position + positions_.size();) {
      const std::size_t gap = gap_after(other % positions_.size());
      if (gap >= own) return false;
      other += gap;
    }
    return true;
  }

  // A slow rank may be the only one of the samples that does not queue, and a stray gap shows nothing.
  bool always_queued(std::size_t position) const {
    const auto free = static_cast<std::size_t>(std::ranges::count(instances_[position], false, &Instance::queued));
    return 40 * free < instances_[position].size() || free < 2;
  }

  // The likeliest guess comes first, and stands until it is refuted or clearly beaten.
  Edges choose_edges(std::size_t position) const {
    const std::vector<Instance>& instances = instances_[position];
    const std::uint8_t behind = usually_behind(instances);
    if (always_queued(position)) return {1, 0, behind, true};
    const KernelNode& previous = typical(position).back(1);
    const KernelNode& second = typical(position).back(2);
    // What is received is needed next, and so is a loss or a norm, unless the samples say otherwise.
    const bool needed =
        previous.function == Function::kAllToAll || previous.function == Function::kRecv || !previous.is_large();
    if (needed && !is_refuted(instances, kAfterPrevious)) return {1, 1, behind};

    // A finish that is only estimated adds noise of its own, so then a guess must do twice as well.
    // So must one that has a layer's gradients wait for the next layer's prefetch.
    // The last layer has nothing to prefetch, and waits for its own all-gather.
    const bool scatters = prefetches_ && typical(position).back(0).function == Function::kReduceScatter;
    const bool under_prefetch = scatters && previous.function == Function::kAllGather;
    const bool last_layer =
        scatters && previous.function == Function::kReduceScatter && second.function == Function::kAllGather;
    const double margin = previous.tail > 0 || second.tail > 0 || under_prefetch || last_layer ? std::log(2.0) : 0;
    // Gradients are reduced beside the backward pass, which goes on from the all-to-all before them.
    if (second.function == Function::kAllToAll && previous.function == Function::kAllReduce && previous.is_large() &&
        !is_last_bucket(before(position, 1)) && !is_refuted(instances, {2, 2})) {
      const bool waits = !is_refuted(instances, kAfterPrevious) &&
                         clearly_smaller(errors(position, kAfterPrevious), errors(position, {1, 2}), margin);
      return waits ? Edges{1, 1, behind} : Edges{2, 2, behind};
    }
    std::optional<Edges> best;
    std::vector<double> best_errors;
    const auto consider = [&](Edges guess) {
      if (!may_skip(position, guess) || is_refuted(instances, guess)) return;
      std::vector<double> found = errors(position, guess);
      if (best && !clearly_smaller(found, best_errors, margin)) return;
      best = guess;
      best_errors = std::move(found);
    };
    if (begins_prefetch(position) || continues_prefetch(position)) consider({1, 2});
    if (under_prefetch && !best) consider({1, 0});
    if (last_layer) consider({1, 2});
    consider(kAfterPrevious);
    // A layer needs its weights. Where all-gathers queue, a guess that it does not may still cancel a batch's length.
    if (prefetches_ && previous.function == Function::kAllGather && !under_prefetch) consider({1, 2});
    if (best && prefetches_ && previous.function == Function::kAllGather &&
        (!under_prefetch || begins_prefetch(position)))
      return {best->base, best->awaited, behind};
    for (std::uint8_t base = 1; base <= kFurthestBase; ++base) {
      for (std::uint8_t awaited = 0; awaited < kReach; ++awaited) {
        if (awaited != 1) consider({base, awaited});
      }
    }
    return {best.value_or(Edges{1, 0}).base, best.value_or(Edges{1, 0}).awaited, behind};
  }

  // Compute waits for a prefetch only when that is late, which the samples may not show. So it is taken to wait for the
  // nearest kernel that is mostly done in time. If it does not, that can only excuse a rank.
  void add_prefetch(std::size_t position) {
    const std::vector<Instance>& instances = instances_[position];
    const Edges edges = positions_[position].edges;
    for (std::uint8_t awaited = 2; !instances.empty() && !edges.always_queued && edges.awaited == 0 && awaited < kReach;
         ++awaited) {
      if (sightings_[before(position, awaited)].function == Function::kAllReduce) continue;  // a bucket is no prefetch
      const Edges guess{edges.base, awaited, edges.behind};
      const auto binding = std::ranges::count_if(instances, [&](const Instance& instance) {
        return !instance.queued() && instance.length(guess) < instance.length(edges);
      });
      if (2 * binding < std::ranges::count(instances, false, &Instance::queued) && !is_refuted(instances, guess) &&
          !clearly_smaller(errors(position, edges), errors(position, guess)))
        return settle(position, guess);
    }
  }

  std::vector<Program::Position>& positions_;
  std::vector<std::vector<Instance>>& instances_;  // by position
  std::vector<Sighting> sightings_;
  bool prefetches_ = false;
};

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
  Learner(program->positions(), instances).learn();
  return std::move(*program);
}

}  // namespace nccl_skew
