#include "attribution.h"

namespace nccl_skew {

Attribution::Attribution(const Shard& shard, const Options& options, Graph& graph, const Timelines& timelines)
    : workers_(shard.workers()),
      graph_(graph),
      network_(shard, accounts_),
      link_series_(options),
      work_(shard, options, graph, accounts_),
      ledger_(shard, options, accounts_),
      what_if_(shard),
      counts_(shard, options),
      stalls_(shard, timelines),
      groups_(shard) {}

void Attribution::add(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment) {
  const NetworkState network = network_.measure(layout, outcomes);
  link_series_.add(layout, outcomes);
  Workload workload = work_.measure(layout, outcomes, network);
  ledger_.settle(layout, outcomes, alignment, network, graph_);
  stalls_.add(layout, graph_, workload);
  groups_.add(graph_);
  what_if_.add(layout, outcomes, graph_, network, std::move(workload));
  counts_.add(layout, outcomes, alignment);
}

void Attribution::regroup() {
  network_.regroup();
  counts_.regroup();
  groups_.regroup();
}

void Attribution::hand_in() {
  accounts_.hand_in(workers_);
  network_.hand_in();
  link_series_.hand_in(workers_);
  work_.hand_in();
  ledger_.hand_in();
  counts_.hand_in();
  stalls_.hand_in();
  groups_.hand_in();
}

Report Attribution::tables() const {
  Report report = counts_.report();
  report.links = network_.rows();
  report.link_series = link_series_.series();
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
