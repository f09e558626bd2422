#include "counts.h"

#include <utility>

namespace nccl_skew {

Counts::Counts(const Shard& shard, const Options& options)
    : shard_(shard),
      job_(shard.job()),
      options_(options),
      ranks_(shard.workers().leads() ? job_.ranks.size() : shard.ranks().size()),
      communicators_(job_.communicators.size()),
      false_skews_(job_.hosts.size()),
      clock_offsets_(job_.hosts.size()) {}

void Counts::count_operation(const Operation& operation, const Outcome& outcome) {
  CommunicatorRow& row = communicators_[operation.communicator];
  // With a rank's whole trace missing, the others' operations are still matched, and are incomplete as well.
  const Communicator& communicator = job_.communicators[operation.communicator];
  const std::int64_t finished = operation.size - outcome.unfinished;
  if (operation.whole || (finished >= 2 && finished == communicator.present && !communicator.is_whole()))
    ++row.collectives;
  if (!operation.whole) ++row.incomplete;
  if (outcome.measured) ++sums_.measured;
  if (operation.mismatched) ++sums_.mismatched;
  if (outcome.comparable) row.skew.add(outcome.last_to_arrive.time - outcome.first_arrival);
  sums_.span = sums_.span.with({outcome.first_arrival, outcome.last_stop});
}

void Counts::count_calls(const Layout& layout, std::span<const Outcome> outcomes, Index rank) {
  RankRow& row = row_of(rank);
  prefetch(row.skew.buckets());
  auto ahead = layout.look_ahead<Call::kTimes | Call::kBlame>(rank);
  for (const auto& [call, serial, operation] : layout.calls_of(rank)) {
    ahead.step();
    const Outcome& outcome = outcomes[operation];
    if (!outcome.wanted) continue;
    if (!call->usable()) {
      ++sums_.set_aside[static_cast<std::size_t>(call->flaw)];
      continue;
    }
    const Blame& blame = call->blame;
    row.waits.add(blame, layout.operations()[operation]);
    communicators_[call->communicator].waits.add(blame, layout.operations()[operation]);
    if (layout.operations()[operation].first)
      sums_.startup_wait += blame.arrival_jitter + blame.network_jitter + blame.unresolved;
    if (!outcome.comparable) continue;
    row.skew.add(call->arrival - outcome.first_arrival);
    if (outcome.last_to_arrive.rank == rank && outcome.last_to_arrive.order == call->order()) ++row.last;
  }
}

// False skew is how far each arrival would have moved against the group's median, had clocks been taken as they stand.
void Counts::count_false_skew(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment) {
  const auto& operations = layout.operations();
  const auto& instants = alignment.instants;
  const auto for_each_offset = [&](std::size_t i, auto each) {
    if (!outcomes[i].wanted || !outcomes[i].comparable || job_.communicators[operations[i].communicator].hosts < 2)
      return;
    const auto instant =
        std::min(std::ranges::lower_bound(instants, outcomes[i].last_to_arrive.time) - instants.begin(),
                 std::ssize(instants) - 1);
    for (const Call& call : operations[i].calls) call.prefetch(Call::kTimes);
    for (const Call& call : operations[i].calls) {
      const HostAlignment& host = alignment.hosts[job_.ranks[call.rank].host];
      each(call.rank, host.present ? host.offsets[instant].estimate : 0);
    }
  };
  std::vector<std::vector<Nanos>> offsets(operations.size());
  for (std::size_t i = 0; i < operations.size(); ++i)
    for_each_offset(i, [&](Index, Nanos offset) { offsets[i].push_back(offset); });
  layout.collect(offsets, [](auto& into, const auto& more) { append(into, more); });

  const auto size = [](Total value) { return value < 0 ? -value : value; };
  std::vector<Nanos> centres(operations.size());
  for (std::size_t i = 0; i < operations.size(); ++i) {
    if (offsets[i].empty() || !layout.owns(operations[i])) continue;
    const Nanos low = quantile(offsets[i], 0.5);
    const Nanos high = quantile(offsets[i], 0.5 + 0.5 / as_real(offsets[i].size()));
    centres[i] = size(low) <= size(high) ? low : high;
  }
  layout.spread(centres);
  for (std::size_t i = 0; i < operations.size(); ++i) {
    for_each_offset(i, [&](Index rank, Nanos offset) {
      if (options_.wants_rank(rank)) false_skews_[job_.ranks[rank].host] += size(Total{offset} - centres[i]);
    });
  }
}

// Offsets are against this segment's reference, so those of hosts that have gone quiet are no longer comparable.
void Counts::note_offsets(const Alignment& alignment) {
  if (alignment.instants.empty() || alignment.instants.front() > options_.to) return;
  reference_host_ = alignment.reference;
  for (Index host = 0; host < job_.hosts.size(); ++host) {
    if (alignment.hosts[host].present) {
      clock_offsets_[host] = alignment.hosts[host].offsets.back();
    } else if (clock_offsets_[host]) {
      clock_offsets_[host]->error = {};
    }
  }
  for (const Index rank : shard_.ranks()) {
    if (!alignment.ranks[rank].timer_offset_at) continue;
    row_of(rank).timer_offset = alignment.ranks[rank].timer_offset;
    row_of(rank).timer_offset_at = alignment.ranks[rank].timer_offset_at;
  }
}

void Counts::add(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment) {
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    if (outcomes[i].wanted && layout.owns(layout.operations()[i])) count_operation(layout.operations()[i], outcomes[i]);
  }
  for (const Index rank : shard_.ranks()) count_calls(layout, outcomes, rank);
  count_false_skew(layout, outcomes, alignment);
  note_offsets(alignment);
}

void Counts::add(std::span<const BurstGap> gaps) {
  for (const auto& [communicator, calls, time] : gaps) {
    if (!options_.wants_communicator(communicator)) continue;
    communicators_[communicator].collectives += calls;
    communicators_[communicator].between_bursts += calls;
    sums_.span = sums_.span.with({std::max(time.begin, options_.from), time.end});
  }
}

void Counts::hand_in() {
  Workers& workers = shard_.workers();
  std::vector<Sums> sums;
  std::vector<std::pair<Index, CommunicatorRow>> communicators;
  std::vector<std::pair<Index, Total>> hosts;
  if (!workers.leads()) {
    sums.push_back(std::exchange(sums_, {}));
    for (const Index host : shard_.hosts()) hosts.emplace_back(host, false_skews_[host]);
    for (Index index = 0; index < communicators_.size(); ++index) {
      if (shard_.members_here(index) > 0) communicators.emplace_back(index, std::exchange(communicators_[index], {}));
    }
  }
  for (const Sums& more : workers.to_leader(std::move(sums))) {
    sums_.span = sums_.span.with(more.span);
    sums_.measured += more.measured;
    sums_.mismatched += more.mismatched;
    std::ranges::transform(sums_.set_aside, more.set_aside, sums_.set_aside.begin(), std::plus());
    sums_.startup_wait += more.startup_wait;
  }
  for (const auto& [host, false_skew] : workers.to_leader(std::move(hosts))) false_skews_[host] = false_skew;
  std::vector<std::pair<Index, std::reference_wrapper<const RankRow>>> ranks;
  for (const Index rank : shard_.ranks()) ranks.emplace_back(rank, row_of(rank));
  workers.hand_in<std::pair<Index, RankRow>>(ranks, [&](auto& one) { ranks_[one.first] = std::move(one.second); });
  for (const auto& [index, more] : workers.to_leader(std::move(communicators))) {
    CommunicatorRow& row = communicators_[index];
    row.collectives += more.collectives;
    row.between_bursts += more.between_bursts;
    row.incomplete += more.incomplete;
    row.skew.merge(more.skew);
    row.waits.add(more.waits);
  }
}

Report Counts::report() const {
  Report report{.job = job_,
                .options = options_,
                .measured = sums_.measured,
                .set_aside = sums_.set_aside,
                .startup_wait = sums_.startup_wait,
                .reference_host = reference_host_,
                .ranks = ranks_,
                .communicators = communicators_};
  if (sums_.span.begin != kMaxTime) std::tie(report.begin, report.end) = std::tie(sums_.span.begin, sums_.span.end);
  for (const CommunicatorRow& row : communicators_) {
    report.collectives += row.collectives;
    report.between_bursts += row.between_bursts;
    report.incomplete += row.incomplete;
    report.waits.add(row.waits);
  }
  for (Index host = 0; host < job_.hosts.size(); ++host) {
    report.hosts.push_back({.clock_offset = clock_offsets_[host], .false_skew = false_skews_[host]});
    report.false_skew += false_skews_[host];
  }
  return report;
}

}  // namespace nccl_skew
