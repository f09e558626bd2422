#include "rebinder.h"

#include "text/format.h"

namespace nccl_skew::collect {

namespace {

// The link's messages in the last part of the report's time.
LinkSeries::Cell lately(const Report& report, const Link& link, Nanos from) {
  const LinkSeries& series = report.link_series;
  const auto cells = series.links.find(link);
  LinkSeries::Cell sum;
  for (std::size_t bin = 0; cells != series.links.end() && bin < series.bins; ++bin) {
    if (series.start_of(bin) >= from) sum.add(cells->second[bin]);
  }
  return sum;
}

// Long enough for two steps, so that it has all kinds of message.
Nanos judged_time(const Report& report) {
  return std::max(threshold::kMoveJudged, report.steps ? 2 * report.steps->median : 0);
}

std::string describe(const Job& job, const Link& link) {
  return fmt::format("the flow from {} to {} (channel {})", describe_rank(job, link.from), describe_rank(job, link.to),
                     link.channel);
}

}  // namespace

std::optional<std::string> Rebinder::judge(Trial& trial, const Report& report, const Send& send) {
  const LinkRow* row = report.find_link(trial.link);
  if (!trial.moved && row != nullptr && row->from_port != trial.port) trial.moved = report.end;
  const Nanos time = judged_time(report);
  if (trial.moved ? report.end - *trial.moved < time : report.end - trial.asked < kPatience + time) return std::nullopt;
  const LinkSeries::Cell after = lately(report, trial.link, trial.moved.value_or(kMaxTime));
  if (after.timed() && after.time / after.messages <= threshold::kMoveGain * trial.before) {
    failures_.erase(trial.link);
    return fmt::format("stays: a message takes {}, not {}", format_duration(after.time / after.messages),
                       format_duration(trial.before));
  }
  send(report.job.ranks[trial.link.from].stream, {trial.port, true});
  return fmt::format("{}{}", trial.moved ? "goes back, since it gained nothing" : "was not seen to move",
                     ++failures_[trial.link] == threshold::kMostMoves ? ", and is not moved again" : "");
}

std::optional<Rebinder::Trial> Rebinder::choose(const PortBlame& port, const Report& report) {
  const Nanos from = report.end - judged_time(report);
  std::optional<Trial> best;
  for (const Link& link : port.links) {
    const LinkRow* row = report.find_link(link);
    const LinkSeries::Cell now = lately(report, link, from);
    const bool busy = std::ranges::any_of(trials_, [&](const auto& trial) { return trial.second.link == link; });
    if (row == nullptr || row->from_port == 0 || busy || !now.timed() || now.slowness() < threshold::kSlowerAlone ||
        failures_[link] >= (best ? failures_[best->link] : threshold::kMostMoves))
      continue;
    best = {link, row->from_port, now.time / now.messages, report.end};
  }
  return best;
}

std::vector<std::string> Rebinder::update(const Report& report, const Send& send) {
  std::vector<std::string> lines;
  for (auto trial = trials_.begin(); trial != trials_.end();) {
    const auto outcome = judge(trial->second, report, send);
    if (outcome) {
      lines.push_back(fmt::format("REBIND {} {}", describe(report.job, trial->second.link), *outcome));
      rested_[trial->first] = report.end;
    }
    trial = outcome ? trials_.erase(trial) : std::next(trial);
  }
  for (const Finding& finding : report.findings) {
    for (const PortBlame& port : finding.ports) {
      const Place place{port.switch_name, port.interface};
      // After a move, the port must be seen to be in trouble still.
      const Nanos since = std::max(port.begin, rested_.contains(place) ? rested_[place] : kMinTime);
      if (port.cause != PortCause::kEcmpCollision || !port.proven || trials_.contains(place) ||
          trials_.size() == kMostAtOnce || port.end <= since || report.end - since < judged_time(report))
        continue;
      const auto trial = choose(port, report);
      if (!trial) continue;
      send(report.job.ranks[trial->link.from].stream, {trial->port, false});
      trials_[place] = *trial;
      lines.push_back(fmt::format("REBIND {} is moved off port {} on {}", describe(report.job, trial->link),
                                  port.interface, port.switch_name));
    }
  }
  return lines;
}

}  // namespace nccl_skew::collect
