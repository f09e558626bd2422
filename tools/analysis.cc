#include "analysis.h"

#include <utility>

#include "align/aligner.h"
#include "attribute/attribution.h"
#include "examiners.h"
#include "match/matcher.h"
#include "match/screen.h"

namespace nccl_skew {

Report analyse(Source& source, const Options& options, const SegmentObserver& observer) {
  constexpr int kMaxJumps = 16;  // in one segment
  const Job& job = source.job();
  Evidence evidence;
  evidence.timers.resize(job.ranks.size());
  evidence.clocks.resize(job.hosts.size());
  evidence.statuses.resize(job.hosts.size());
  Aligner aligner(job);
  Matcher matcher(job, aligner.origins());
  Screen screen(job);
  Attribution attribution(job, options);
  const auto examiners = make_examiners(job, options);

  const auto process = [&](Segment whole) {
    screen.apply(whole);
    gather_all_to_alls(job, whole);
    if (whole.operations.empty()) return;
    const Nanos end = whole.operations.back().seen;
    std::vector<Segment> parts;  // the earliest last
    parts.push_back(std::move(whole));
    for (int jumps = 0; !parts.empty();) {
      if (auto rest = jumps < kMaxJumps ? aligner.split_at_jump(parts.back(), evidence) : std::nullopt) {
        parts.insert(parts.end() - 1, std::move(*rest));
        ++jumps;
        continue;
      }
      const Alignment alignment = aligner.align(parts.back(), evidence);
      attribution.add(parts.back(), alignment);
      for (const auto& examiner : examiners) examiner->observe(parts.back(), alignment);
      if (observer) observer(parts.back(), alignment);
      parts.pop_back();
    }
    aligner.forget(evidence, end);
  };

  for (bool more = true; more;) {
    const std::optional<Nanos> read_to = source.advance(aligner.origins(), matcher, evidence);
    more = read_to.has_value();
    for (const Aside& aside : std::exchange(evidence.asides, {})) {
      for (const auto& examiner : examiners) examiner->take(aside);
    }
    while (auto segment = matcher.next_segment(read_to)) process(std::move(*segment));
  }
  Report report = attribution.conclude(source.losses());
  for (const auto& examiner : examiners) examiner->conclude(report);
  return report;
}

}  // namespace nccl_skew
