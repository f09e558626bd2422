#include "edges.h"

#include "presume.h"

namespace nccl_skew {
namespace {

constexpr Edges kAfterPrevious{1, 1};
constexpr std::uint8_t kFurthestBase = 3;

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
        kernel.is_large() ? kernel.function : Function::kUnknown,
        static_cast<float>(usual_length(position, edges)),
        static_cast<float>(usual_length(position, kAfterPrevious)),
        median(launches),
        median(intervals),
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
    return prediction_errors(instances_[position], guess, std::move(scales));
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

void learn_edges(std::vector<Program::Position>& positions, std::vector<std::vector<Instance>>& instances) {
  Learner(positions, instances).learn();
}

}  // namespace nccl_skew
