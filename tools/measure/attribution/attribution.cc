#include "attribution.h"

namespace nccl_skew {

Attribution::Attribution(const Shard& shard, const Options& options, Graph& graph, const Timelines& timelines)
    : shard_(shard),
      options_(options),
      timelines_(timelines),
      graph_(graph),
      network_(shard, accounts_),
      work_(shard, options, graph, accounts_),
      ledger_(shard, options, accounts_),
      what_if_(shard),
      tallies_(no_tallies()) {}

std::unique_ptr<Attribution::Tallies> Attribution::no_tallies() const {
  return std::make_unique<Tallies>(
      Tallies{LinkSeriesMeter(options_), {shard_, options_}, {shard_, timelines_}, GroupUses(shard_)});
}

void Attribution::add(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment) {
  const NetworkState network = network_.measure(layout, outcomes);
  Workload workload = work_.measure(layout, outcomes, network);
  ledger_.settle(layout, outcomes, alignment, network, graph_);
  tallies_.change([&](const auto& tallies) { tallies->stalls.add(layout, graph_, workload); });
  what_if_.add(layout, outcomes, graph_, network, std::move(workload));
  tallies_.change([&](const auto& tallies) {
    tallies->link_series.add(layout, outcomes);
    tallies->groups.add(graph_);
    tallies->counts.add(layout, outcomes, alignment);
  });
}

void Attribution::add(std::span<const BurstGap> gaps) {
  tallies_.change([&](const auto& tallies) { tallies->counts.add(gaps); });
}

void Attribution::turn() {
  const Accounts::Renumber renumber = accounts_.turn();
  network_.turn(renumber);
  work_.turn(renumber);
  ledger_.turn(renumber);
  what_if_.turn();
  tallies_.turn(no_tallies());
}

void Attribution::regroup() {
  network_.regroup();
  tallies_.change([](const auto& tallies) {
    tallies->counts.regroup();
    tallies->groups.regroup();
  });
}

void Attribution::hand_in() {
  auto& [link_series, counts, stalls, groups] = **tallies_;
  accounts_.hand_in(shard_.workers());
  network_.hand_in();
  link_series.hand_in(shard_.workers());
  work_.hand_in();
  ledger_.hand_in();
  counts.hand_in();
  stalls.hand_in();
  groups.hand_in();
}

Report Attribution::tables() const {
  Report report = (*tallies_)->counts.report();
  report.links = network_.rows();
  report.link_series = (*tallies_)->link_series.series();
  for (Index rank = 0; rank < report.ranks.size(); ++rank) {
    report.ranks[rank].caused = ledger_.caused_by(rank);
    const Speed::Moments speed = work_.speeds()[rank].moments(Speed::kRole);
    if (speed.steps >= threshold::kFewestSteps &&
        std::sqrt(speed.variance() / as_real(speed.steps)) < threshold::kSlownessError)
      report.ranks[rank].slowness = speed.mean();
  }
  return report;
}

}  // namespace nccl_skew
