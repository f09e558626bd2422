#include "from_trace.h"

#include <fmt/core.h>

#include <set>

#include "analysis/analysis.h"
#include "evidence.h"

namespace nccl_skew::timesync {
namespace {

// Sees the evidence on its way to the analysis, which keeps only what is near the segment in hand.
class Tap : public Source {
 public:
  Tap(Source& source, std::size_t room) : source_(source) {
    for (const Host& host : job().hosts) hosts_.emplace_back(host.name, host.origin, job().started, room);
  }

  const Job& job() const override { return source_.job(); }
  Capabilities capabilities() const override { return source_.capabilities(); }
  Losses losses() const override { return source_.losses(); }

  std::optional<Nanos> advance(const std::vector<RawTime>& origins, Intake& intake, Evidence& evidence) override {
    const auto statuses = sizes(evidence.statuses);
    const auto clocks = sizes(evidence.clocks);
    const auto timers = sizes(evidence.timers);
    const std::optional<Nanos> reached = source_.advance(origins, intake, evidence);
    for (Index host = 0; host < hosts_.size(); ++host) {
      for (const auto& status : std::span(evidence.statuses[host]).subspan(statuses[host])) hosts_[host].add(status);
      for (const auto& sample : std::span(evidence.clocks[host]).subspan(clocks[host])) hosts_[host].add(sample);
    }
    for (Index index = 0; index < timers.size(); ++index) {
      const Rank& rank = job().ranks[index];
      const std::string name = fmt::format("GPU timer of rank {}", rank.number);
      for (const auto& sample : std::span(evidence.timers[index]).subspan(timers[index]))
        hosts_[rank.host].add(sample, name, rank.tick_ns);
    }
    return reached;
  }

  void move_to(Gathered& gathered) {
    for (HostEvidence& host : hosts_) host.move_to(gathered);
  }

 private:
  static std::vector<std::size_t> sizes(const auto& lists) {
    return to_vector(lists, [](const auto& list) { return list.size(); });
  }

  Source& source_;
  std::vector<HostEvidence> hosts_;
};

class HostOffsets {
 public:
  HostOffsets(const Job& job, std::size_t room)
      : job_(job), samples_(job.hosts.size(), {ThinnedSamples::Keep::kLargest, 1, room}), steps_(job.hosts.size()) {}

  void observe(const Alignment& alignment) {
    if (alignment.instants.empty()) return;
    if (!references_.empty() && alignment.reference != reference_) cuts_.push_back(alignment.instants.front());
    references_.insert(reference_ = alignment.reference);
    for (const ClockStep& step : alignment.hosts[reference_].steps) cuts_.push_back(step.time);
    for (Index host = 0; host < job_.hosts.size(); ++host) {
      const HostAlignment& row = alignment.hosts[host];
      for (std::size_t i = 0; i < row.offsets.size(); ++i) {
        const Offset& offset = row.offsets[i];
        // A segment starts where the last one ended, and a cut there belongs between their samples.
        samples_[host].add({alignment.instants[i] + (i == 0 ? 1 : 0), offset.estimate,
                            static_cast<float>(-offset.error.lower), static_cast<float>(offset.error.upper)});
      }
      for (const ClockStep& step : row.steps) steps_[host].push_back({EventKind::kStep, step.time, 0, step.size});
    }
  }

  void move_to(Gathered& gathered) {
    std::ranges::sort(cuts_);
    const std::string reference =
        references_.size() == 1 ? job_.hosts[reference_].name + "'s clock" : "the median host's clock";
    for (Index host = 0; host < job_.hosts.size(); ++host) {
      if (samples_[host].empty()) continue;
      Series series{{job_.hosts[host].name, "host clock", reference, Basis::kHosts, job_.started},
                    {},
                    std::move(steps_[host]),
                    cuts_};
      samples_[host].move_to(series);
      series.is_reference = references_.size() == 1 && host == reference_;
      if (!series.is_reference) {
        series.result.notes.emplace_back(
            "The offsets are fitted over 10 to 60 s at a time. MTIE, TDEV and ADEV miss what is quicker, and include "
            "the errors of the fits.");
        if (job_.hosts.size() == 2)
          series.result.notes.emplace_back("Of two hosts that disagree, either may be the wrong one.");
      }
      gathered.series.push_back(std::move(series));
    }
  }

 private:
  const Job& job_;
  std::vector<ThinnedSamples> samples_;
  std::vector<std::vector<Event>> steps_;
  std::vector<Nanos> cuts_;
  std::set<Index> references_;
  Index reference_ = 0;
};

}  // namespace

void gather_from_trace(Source& source, Gathered& gathered) {
  const Job& job = source.job();
  const std::size_t room = std::max<std::size_t>(kMaxTraceSamples / (4 * job.hosts.size() + job.ranks.size() + 1), 32);
  Tap tap(source, room);
  HostOffsets offsets(job, room);
  analyse(tap, {}, [&](const Segment& /*segment*/, const Alignment& alignment) { offsets.observe(alignment); });
  if (job.hosts.size() > 1) offsets.move_to(gathered);
  if (job.hosts.size() == 1)
    gathered.warnings.emplace_back("the job ran on one host, so there is no other host's clock to compare");
  tap.move_to(gathered);
  const Losses losses = source.losses();
  gathered.skipped += losses.skipped;
  append(gathered.warnings, losses.warnings);
}

}  // namespace nccl_skew::timesync
