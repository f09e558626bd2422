#include "clock.h"

#include "model/report/thresholds.h"
#include "text/format.h"

namespace nccl_skew {
namespace {

using trace::ClockSource;
using trace::SyncState;

constexpr double kTaiMinusUtc = 37.0 * kSecond;

bool is_leap_offset(double offset) { return std::abs(std::abs(offset) - kTaiMinusUtc) < threshold::kLeapSlack; }

// How far from true time a host's daemon says that it is, at most. ptp4l states only its last residual.
std::optional<double> claimed_error(const std::optional<trace::SyncStatus>& status) {
  if (!status || status->state != SyncState::kLocked) return std::nullopt;
  return status->bound_ns >= 0 ? as_real(status->bound_ns) : std::abs(as_real(status->offset_ns)) + kMicrosecond;
}

// The offset from which a clock stands out from the others. The fewer they are, the likelier it is that they
// agree by chance, and the further out it has to be.
double standing_out(std::vector<double> distances, double tolerance) {
  std::ranges::sort(distances);  // the first is the median host's own
  const std::size_t hosts = distances.size();
  const double usual = distances[std::max<std::size_t>((hosts - 1) / 2, std::min<std::size_t>(hosts - 2, 2))];
  const double factor = usual <= tolerance ? threshold::kClockStandsOut
                                           : threshold::kClockFactors[hosts < 4    ? 0
                                                                      : hosts < 8  ? 1
                                                                      : hosts < 16 ? 2
                                                                                   : 3];
  return std::min(factor * usual, std::max(threshold::kClockStandsOut * usual, threshold::kBeyondNtp));
}

std::string describe_offset(double offset, Interval bounds) {
  const Interval size = offset >= 0 ? bounds : Interval{-bounds.upper, -bounds.lower};
  return fmt::format("{} {} ({})", format_duration(std::abs(offset)), offset >= 0 ? "ahead" : "behind",
                     format_span(size.lower, size.upper));
}

// Large steps stay in seconds, which is how a daemon's log gives them.
std::string format_step(Nanos size) {
  const double length = std::abs(as_real(size));
  return length >= 100 * kSecond ? fmt::format("{:.0f} s", length / kSecond) : format_duration(length);
}

}  // namespace

void ClockJudge::observe_instant(const Alignment& alignment, const std::vector<Index>& present, std::size_t instant) {
  const Nanos time = alignment.instants[instant];
  const auto tolerance = as_real(options_.clock_tolerance);
  const ClockSource usual_source = alignment.hosts[alignment.reference].source;
  // A host that fell back from its PHC is on UTC by design.
  const auto leap = [&](Index host) {
    const auto offset = as_real(alignment.hosts[host].offsets[instant].estimate);
    return alignment.hosts[host].source != usual_source && is_leap_offset(offset) ? std::copysign(kTaiMinusUtc, offset)
                                                                                  : 0;
  };
  const std::vector<double> offsets = to_vector(
      present, [&](Index host) { return as_real(alignment.hosts[host].offsets[instant].estimate) - leap(host); });
  const std::size_t middle = median_position(offsets);
  const HostAlignment& median_host = alignment.hosts[present[middle]];
  const double median_offset = offsets[middle];
  std::vector<double> distances;
  std::vector<double> doubts;
  std::vector<double> by_host(job_.hosts.size());
  for (std::size_t i = 0; i < present.size(); ++i) {
    distances.push_back(std::abs(by_host[present[i]] = offsets[i] - median_offset));
    doubts.push_back(alignment.hosts[present[i]].doubt);
  }
  const bool steered_pair = gpu_timers_ && median_host.source == ClockSource::kSystem;
  const double threshold = present.size() > 2 ? standing_out(distances, tolerance)
                           : steered_pair     ? threshold::kOrdinaryNtp
                                              : 0;
  const double usual_doubt = median(doubts);

  // A message that arrived before it was sent convicts whichever of its two hosts is further out.
  std::vector<double> violated(job_.hosts.size());
  const Nanos spacing = alignment.instants[1] - alignment.instants[0];
  for (const Violation& violation : alignment.violations) {
    if (std::abs(violation.time - time) > spacing || leap(violation.sender) != leap(violation.receiver)) continue;
    const bool sender = by_host[violation.sender] > -by_host[violation.receiver];
    const double size = violation.size - std::abs(by_host[sender ? violation.receiver : violation.sender]);
    double& worst = violated[sender ? violation.sender : violation.receiver];
    worst = std::max(worst, size);
  }

  for (const Index host : present) {
    const HostAlignment& own = alignment.hosts[host];
    const double offset = by_host[host];
    const Interval error = own.offsets[instant].error;
    const Interval median_error = median_host.offsets[instant].error;
    const Interval bounds = Interval{error.lower - median_error.upper, error.upper - median_error.lower} + offset;
    const double proven = std::max(bounds.clearance(), violated[host]);
    // Evidence that contradicts itself can suggest only a gross error.
    const double suggested = std::abs(offset) - threshold::kDoubts * std::max(own.doubt, usual_doubt) -
                             (alignment.contradictory && gpu_timers_ ? threshold::kGrossClockError : 0);
    if (std::abs(offset) <= tolerance || std::max(proven, suggested) <= tolerance) continue;

    const auto claim = claimed_error(own.status);
    const auto median_claim = claimed_error(median_host.status);
    const double allowed = claim && median_claim ? *claim + *median_claim : 0;
    const bool breaks_claim = allowed > 0 && proven > allowed;
    if (!breaks_claim && (std::abs(offset) <= threshold || std::abs(offset) <= allowed)) continue;

    Record& record = hosts_[host];
    const Sighting sighting{time, offset, bounds, proven > tolerance, own.source};
    if (record.sightings++ == 0) {
      record.first = sighting;
      record.from_the_start = !started_ && instant <= 1;
    }
    // Bounds are loosest at a segment's ends, and useless right at a step.
    const auto width = [](const Sighting& s) { return s.bounds.upper - s.bounds.lower; };
    const bool similar = std::abs(offset - record.largest.offset) < 0.05 * std::abs(offset);
    if (similar ? width(sighting) < width(record.largest) : std::abs(offset) > std::abs(record.largest.offset))
      record.largest = sighting;
    record.last = sighting;
    record.proven = record.proven || sighting.proven;
  }
}

void ClockJudge::observe(const Alignment& alignment, const Capabilities& sees) {
  gpu_timers_ = sees.gpu_timers;
  constexpr std::size_t kStepsKept = 64;
  contradictory_ = contradictory_ || alignment.contradictory;
  statuses_.observe(alignment);
  std::vector<Index> present;
  for (Index host = 0; host < hosts_.size(); ++host) {
    const HostAlignment& own = alignment.hosts[host];
    if (!own.present) continue;
    present.push_back(host);
    Record& record = hosts_[host];
    record.source = own.source;
    if (own.status) record.status = own.status;
    for (const ClockStep& step : own.steps) {
      if (record.steps.size() < kStepsKept &&
          (record.steps.empty() || step.time > record.steps.back().time + kMillisecond))
        record.steps.push_back(step);
    }
  }
  for (Index rank = 0; rank < alignment.ranks.size(); ++rank) {
    for (const ClockStep& step : alignment.ranks[rank].steps) {
      if (options_.wants_time(step.time) && std::abs(step.size) > options_.clock_tolerance) timer_steps_[rank] = step;
    }
  }
  for (std::size_t instant = 0; instant < alignment.instants.size() && present.size() >= 2; ++instant) {
    if (options_.wants_time(alignment.instants[instant])) observe_instant(alignment, present, instant);
  }
  started_ = started_ || !present.empty();
}

// Of two hosts that disagree, the one that stepped or whose daemon is not locked. kNobody without such evidence.
Index ClockJudge::likelier_culprit(Index host) const {
  const auto evidence = [&](Index one) {
    const Record& record = hosts_[one];
    const bool stepped = std::ranges::any_of(record.steps, [&](const ClockStep& step) {
      return std::abs(as_real(step.size)) > std::abs(hosts_[host].largest.offset) / 2;
    });
    return (stepped ? 2 : 0) + (record.status && record.status->state > SyncState::kLocked ? 1 : 0);
  };
  return evidence(0) == evidence(1) ? kNobody : evidence(0) > evidence(1) ? 0 : 1;
}

bool ClockJudge::follows_a_minority(const trace::SyncStatus& status) const {
  std::map<std::string_view, std::size_t> followers;
  for (const Record& host : hosts_) {
    if (host.status && host.status->daemon == "ptp4l" && host.status->state == SyncState::kLocked)
      ++followers[host.status->grandmaster];
  }
  return status.daemon == "ptp4l" && status.state == SyncState::kLocked && !status.grandmaster.empty() &&
         std::ranges::any_of(followers, [&](const auto& one) {
           return one.first != status.grandmaster && 2 * one.second > hosts_.size();
         });
}

Finding ClockJudge::host_finding(Index host, const std::vector<std::vector<Index>>& residents,
                                 const Report& report) const {
  const Record& seen = hosts_[host];
  Index culprit = hosts_.size() == 2 ? likelier_culprit(host) : host;
  if (hosts_.size() == 2 && job_.hosts[1].profilers_clock && residents[0].size() > 1) culprit = 1;
  const double sign = culprit == host || culprit == kNobody ? 1 : -1;
  const double offset = sign * seen.largest.offset;
  const Interval bounds =
      sign > 0 ? seen.largest.bounds : Interval{-seen.largest.bounds.upper, -seen.largest.bounds.lower};
  const Index named = culprit == kNobody ? host : culprit;
  const Record& record = hosts_[named];
  const std::string& name = job_.hosts[named].name;
  const bool on_phc = (named == host ? seen.largest.source : record.source) == ClockSource::kPhc;

  Finding finding{.cause = Cause::kClockError,
                  .kind = Kind::kOffset,
                  .proven = seen.proven,
                  .ranks = residents[culprit == kNobody ? 0 : culprit],
                  .clock_link = !gpu_timers_ ? "imported"
                                : on_phc     ? "phc"
                                             : "system",
                  .begin = seen.from_the_start ? report.begin : seen.first.time,
                  .end = seen.last.time,
                  .size = to_nanos(std::abs(offset)),
                  .false_skew = report.hosts[host].false_skew};
  if (culprit == kNobody) {
    append(finding.ranks, residents[1]);
    std::ranges::sort(finding.ranks);
  }
  const char* clock = on_phc ? "PHC" : "clock";
  const auto step = std::ranges::find_if(
      record.steps, [&](const ClockStep& s) { return as_real(s.size) * offset > offset * offset / 2; });
  const double moved = seen.last.offset - seen.first.offset;
  std::string how;
  finding.advice = fmt::format(
      "Nothing was slowed by it. Check the time daemon on {}, and do not trust that host's times in other tools.",
      culprit == kNobody ? "both hosts" : name);
  if (is_leap_offset(offset)) {
    finding.kind = Kind::kTimescale;
    how = offset < 0 ? ": it is on UTC among hosts on TAI" : ": it is on TAI among hosts on UTC";
    if (culprit == kNobody) how = ": one is on TAI and the other on UTC";
    finding.advice =
        "Nothing was slowed by it. Put all hosts on one timescale: check phc2sys's -O or -w, and the grandmaster's UTC "
        "offset.";
  } else if (std::abs(moved) > std::max(std::abs(offset) / 3, as_real(options_.clock_tolerance)) &&
             step == record.steps.end()) {
    finding.kind = Kind::kDrift;
    const double rate = moved / as_real(seen.last.time - seen.first.time);
    // It began where the line through the sightings crosses zero.
    finding.begin = std::clamp(seen.first.time - to_nanos(seen.first.offset / rate), report.begin,
                               std::max(report.begin, seen.first.time));
    how = fmt::format(", drifting at {:.1f} ppm", std::abs(rate) * 1e6);
  } else if (step != record.steps.end() || !seen.from_the_start) {
    finding.kind = Kind::kStep;
    if (step != record.steps.end()) finding.begin = step->time;
    const std::string size = step != record.steps.end() ? " of " + format_step(step->size) : "";
    how = fmt::format(" since a step{} at {}", size, format_duration(finding.begin));
  }
  finding.summary =
      culprit == kNobody
          ? fmt::format("the clocks of {} and {} disagree: {}'s is {}{}; that skew is not real", job_.hosts[0].name,
                        job_.hosts[1].name, name, describe_offset(offset, bounds), how)
          : fmt::format("{}'s {} is {}{}; that skew is not real", name, clock, describe_offset(offset, bounds), how);

  if (const auto claim = claimed_error(record.status);
      claim && culprit != kNobody && seen.proven && (finding.kind == Kind::kOffset || finding.kind == Kind::kDrift)) {
    if (bounds.clearance() > *claim) finding.kind = Kind::kDelayAttack;
    finding.advice = fmt::format(
        "{} reports locked within {}, but {} is {} {}. That is the signature of path asymmetry or a delay attack, "
        "which "
        "the daemon cannot see: check the path to its time source.",
        record.status->daemon == "device" ? "The PHC's driver" : record.status->daemon,
        format_duration(record.status->bound_ns >= 0 ? *claim : std::abs(as_real(record.status->offset_ns))), name,
        bounds.clearance() > 0 ? "at least " + format_duration(bounds.clearance()) : format_duration(std::abs(offset)),
        offset > 0 ? "ahead" : "behind");
  }
  if (culprit != kNobody && finding.kind != Kind::kTimescale && record.status && follows_a_minority(*record.status)) {
    finding.kind = Kind::kRogueGrandmaster;
    finding.advice = fmt::format(
        "Nothing was slowed by it. {} follows the grandmaster {}, and most hosts another. Find that device.", name,
        record.status->grandmaster);
  }
  if (job_.hosts[named].profilers_clock) {
    finding.advice =
        "Nothing was slowed by it. The profiler put this process's GPU times on its host's clock wrongly, so do not "
        "compare them with other ranks' in other tools.";
  }
  for (const Finding& late : report.findings) {
    const bool resident = late.cause == Cause::kArrivalJitter && late.kind <= Kind::kHost &&
                          job_.ranks[late.ranks.front()].host == culprit;
    if (resident && offset < 0 && -offset > as_real(late.size) / 2) {
      finding.summary += fmt::format(", and it hides the lateness of {}", describe_ranks(job_, late.ranks));
    }
  }
  return finding;
}

std::string ClockJudge::summary_line(const Report& report) const {
  if (job_.hosts.size() < 2) return "One host, so there are no host clocks to compare.";
  std::vector<double> offsets;
  std::vector<double> widths;
  std::size_t on_phc = 0;
  for (Index host = 0; host < hosts_.size(); ++host) {
    const auto& offset = report.hosts[host].clock_offset;
    on_phc += hosts_[host].source == ClockSource::kPhc ? 1 : 0;
    if (offset && host != report.reference_host) widths.push_back(offset->error.upper - offset->error.lower);
    if (offset && hosts_[host].sightings < threshold::kFewestSightings) offsets.push_back(as_real(offset->estimate));
  }
  const std::string kind =
      !report.sees.gpu_timers   ? "clocks of the imported files"
      : on_phc == hosts_.size() ? "PHCs"
      : on_phc == 0 ? fmt::format("system clocks (no disciplined PHC was read{})", statuses_.reason_for_no_phc())
                    : fmt::format("clocks ({} with a PHC, the rest system clocks)", on_phc);
  const double width = widths.empty() ? kInfinity : median(widths);
  if (!std::isfinite(width)) return fmt::format("The hosts' {} could not be bounded against each other.", kind);
  const auto [least, most] = std::ranges::minmax_element(offsets);
  const std::string spread = offsets.size() < 2 ? "disagree"
                                                : fmt::format("differ by {}{}", format_duration(*most - *least),
                                                              offsets.size() < hosts_.size() ? ", findings aside" : "");
  return fmt::format("The hosts' {} {}. Times are corrected for it, with a bound of ±{}.", kind, spread,
                     format_duration(width / 2));
}

// A step that all hosts took together, or that brought a clock back, leaves no offset to find.
void ClockJudge::warn_of_steps(Report& report) const {
  std::vector<bool> in_finding(hosts_.size());
  for (const Finding& finding : report.findings) {
    if (finding.cause != Cause::kClockError || finding.clock_link == "gpu_timer" || finding.kind == Kind::kOffset)
      continue;
    for (const Index rank : finding.ranks) in_finding[job_.ranks[rank].host] = true;
  }
  std::vector<std::pair<Index, ClockStep>> stepped;
  for (Index host = 0; host < hosts_.size(); ++host) {
    const Record& record = hosts_[host];
    const Nanos least =
        std::max(options_.clock_tolerance, record.source == ClockSource::kPhc ? 0 : threshold::kOrdinaryStep);
    const auto step = std::ranges::find_if(
        record.steps, [&](const ClockStep& s) { return std::abs(s.size) > least && options_.wants_time(s.time); });
    if (step != record.steps.end() && !in_finding[host]) stepped.emplace_back(host, *step);
  }
  if (stepped.empty()) return;
  const auto& [host, step] = stepped.front();
  report.warnings.push_back(fmt::format(
      "{}'s {} stepped {} by {} at {}{}; times are corrected for it", job_.hosts[host].name,
      hosts_[host].source == ClockSource::kPhc ? "PHC" : "clock", step.size > 0 ? "ahead" : "back",
      format_step(step.size), format_duration(std::max<Nanos>(step.time, 0)),
      stepped.size() > 1 ? fmt::format(", and {} stepped too", format_count(stepped.size() - 1, "other host")) : ""));
}

void ClockJudge::conclude(Report& report) const {
  std::vector<std::vector<Index>> residents(hosts_.size());
  for (Index rank = 0; rank < job_.ranks.size(); ++rank) residents[job_.ranks[rank].host].push_back(rank);
  for (Index host = 0; host < hosts_.size(); ++host) {
    const Record& record = hosts_[host];
    const bool other_side_counted =
        hosts_.size() == 2 && host == 1 && hosts_[0].sightings >= threshold::kFewestSightings;
    if (record.sightings >= threshold::kFewestSightings && !other_side_counted)
      report.findings.push_back(host_finding(host, residents, report));
    report.hosts[host].source = record.source;
    report.hosts[host].status = record.status;
  }
  for (const auto& [rank, step] : timer_steps_) {
    report.findings.push_back(
        {.cause = Cause::kClockError,
         .kind = Kind::kStep,
         .proven = true,
         .ranks = {rank},
         .clock_link = "gpu_timer",
         .pattern = Pattern::kOneOff,
         .begin = step.time,
         .end = step.time,
         .size = std::abs(step.size),
         .summary = fmt::format("the GPU timer of {} jumped {} by {}; that skew is not real", describe_rank(job_, rank),
                                step.size > 0 ? "ahead" : "back", format_duration(std::abs(as_real(step.size)))),
         .advice = "A GPU's timer jumps on a reset, a resume or a migration. Look for an Xid in the kernel log at that "
                   "time."});
  }
  warn_of_steps(report);
  statuses_.add_warnings(report);
  if (contradictory_)
    report.warnings.emplace_back(
        "in part of the run the order of events contradicts the clock model, so clocks there have no bounds");
  report.clock_summary = summary_line(report);
}

}  // namespace nccl_skew
