#include "scene.h"

#include "switch_clock.h"
#include "text/format.h"

namespace nccl_skew {

namespace {

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

}  // namespace

std::vector<double> known_of(const Series& series, const Bins& bins) {
  std::vector<double> known;
  for (const std::size_t bin : bins) {
    if (!std::isnan(series[bin])) known.push_back(series[bin]);
  }
  return known;
}

std::optional<double> mean_of(const Series& series, const Bins& bins) {
  const std::vector<double> known = known_of(series, bins);
  if (known.empty()) return std::nullopt;
  return std::reduce(known.begin(), known.end()) / as_real(known.size());
}

// What is missing is taken to be like the rest.
std::optional<double> sum_of(const Series& series, const Bins& bins) {
  const auto mean = mean_of(series, bins);
  return mean ? std::optional(*mean * as_real(bins.size())) : std::nullopt;
}

std::optional<double> peak_of(const Series& series, const Bins& bins) {
  const std::vector<double> known = known_of(series, bins);
  return known.empty() ? std::nullopt : std::optional(std::ranges::max(known));
}

Series larger(Series a, const Series& b) {
  std::ranges::transform(a, b, a.begin(), [](double x, double y) { return std::fmax(x, y); });
  return a;
}

std::set<std::string> queues_of(const Port& port) {
  std::set<std::string> queues = to_set(port.counters, &Counter::queue);
  queues.erase("");
  return queues;
}

double Scene::Flow::bytes(const Bins& bins) const {
  double sum = 0;
  for (const std::size_t bin : bins) sum += (*cells)[bin].bytes;
  return sum * threshold::kWireOverhead;
}

Scene::Scene(const SwitchTelemetry& telemetry, Report& report)
    : report_(report), routes_(report.job, report.options.fabric->topology, telemetry), all_bins_(links().bins) {
  std::iota(all_bins_.begin(), all_bins_.end(), 0);
  for (std::size_t bin = 0; bin <= links().bins; ++bin) edges_.push_back(report.utc_at(links().start_of(bin)));
  std::set<Index> crossed;
  bool anywhere = false;
  for (const auto& [link, cells] : links().links) {
    if (job().ranks[link.from].host == job().ranks[link.to].host) continue;
    flows_.push_back({link, routes_.way_of(link), routes_.way_of(reversed(link)), &cells});
    anywhere = anywhere || !flows_.back().way.known();
    crossed.insert(routes_.switches_on(link).begin(), routes_.switches_on(link).end());
  }
  for (const auto& [name, ports] : telemetry.switches) {
    if (!anywhere && !crossed.contains(routes_.find(name))) continue;
    for (const auto& [interface, port] : ports)
      ports_.push_back({&name, &interface, &port, routes_.hop_of(name, port)});
  }
  for (const PortRef& port : ports_) by_device_.emplace(port.hop.device, &port);
  correct_clocks(telemetry, report.warnings);
}

// A leaf carries all that its hosts send and receive. ECMP may give a spine any part of that, so a spine's bytes are
// those that the leaves handed it.
void Scene::correct_clocks(const SwitchTelemetry& telemetry, std::vector<std::string>& warnings) {
  const Options& options = report_.options;
  if (options.fabric->live) return;
  // Unless only a part of the run was chosen, the job sent nothing before or after.
  const bool whole = options.from == kMinTime && options.to == kMaxTime && options.stretches.empty();
  for (std::map<Index, Series> level = leaves_traffic(); !level.empty();) {
    for (const auto& [device, bytes] : level) {
      const auto ports = telemetry.switches.find(routes_.name_of(device));
      const Nanos error = clock_errors_[device] =
          ports == telemetry.switches.end()
              ? 0
              : find_clock_error(ports->second, {edges_.front(), links().width, bytes, whole});
      if (std::abs(error) >= kSecond)
        warnings.push_back(
            fmt::format("the clock of switch {} is {} {}, by when it counted the job's traffic; that is corrected",
                        ports->first, format_duration(std::abs(error)), error > 0 ? "ahead" : "behind"));
    }
    std::map<Index, Series> above;
    for (const PortRef& port : ports_) {
      if (!level.contains(port.hop.device) || !by_device_.contains(port.hop.peer) ||
          clock_errors_.contains(port.hop.peer))
        continue;
      Series& bytes = above.try_emplace(port.hop.peer, links().bins).first->second;
      std::ranges::transform(bytes, series(port, Signal::kOctetsOut), bytes.begin(),
                             [](double a, double b) { return a + std::fmax(b, 0); });
    }
    level = std::move(above);
  }
}

// A host's NICs are taken to share its traffic evenly.
std::map<Index, Series> Scene::leaves_traffic() const {
  std::map<Index, Series> traffic;
  for (const Flow& flow : flows_) {
    for (const Index rank : {flow.link.from, flow.link.to}) {
      const std::set<Index>& leaves = routes_.leaves_of(job().ranks[rank].host);
      const double shares = as_real(leaves.size()) * (flow.way.length == 0 ? 2 : 1);
      for (const Index leaf : leaves) {
        Series& bytes = traffic.try_emplace(leaf, links().bins).first->second;
        for (const std::size_t bin : all_bins_) bytes[bin] += (*flow.cells)[bin].bytes / shares;
      }
    }
  }
  return traffic;
}

// LLDP may give the far port's address in place of its name.
const PortRef* Scene::far_end(const PortRef& port) const {
  std::vector<const PortRef*> facing;
  for (auto [at, end] = by_device_.equal_range(port.hop.peer); at != end; ++at) {
    if (*at->second->name == port.port->peer_port) return at->second;
    if (at->second->hop.peer == port.hop.device) facing.push_back(at->second);
  }
  return facing.size() == 1 ? facing.front() : nullptr;
}

Series Scene::bin(const Counter& counter, Nanos clock_error) const {
  Series series(links().bins, kUnknown);
  for (const std::size_t bin : all_bins_) {
    const WallTime begin = edges_[bin] + clock_error;
    const WallTime end = begin + links().width;
    Nanos covered = 0;
    double value = 0;
    auto span = std::ranges::upper_bound(counter.spans, begin, {}, &Counter::Span::end);
    for (; span != counter.spans.end() && span->begin < end; ++span) {
      const Nanos length = span->end - span->begin;
      const Nanos shared = std::min(span->end, end) - std::max(span->begin, begin);
      covered += shared;
      if (counter.signal != Signal::kPeakDepth) {
        value += span->value * as_real(shared) / as_real(is_depth(counter.signal) ? links().width : length);
      } else if (shared >= std::min(length, links().width) / 4) {
        value = std::max(value, span->value);
      }
    }
    if (2 * covered >= links().width)
      series[bin] = counter.signal == Signal::kPeakDepth ? value : value * as_real(links().width) / as_real(covered);
  }
  return series;
}

Series Scene::series(const PortRef& port, Signal signal, const std::string* queue) const {
  const Nanos error = value_at(clock_errors_, port.hop.device).value_or(0);
  std::map<std::string, Series> by_queue;
  for (const Counter& counter : port.port->counters) {
    if (counter.signal != signal || (queue != nullptr && counter.queue != *queue)) continue;
    Series& own = by_queue.try_emplace(counter.queue, links().bins, kUnknown).first->second;
    own = larger(std::move(own), bin(counter, error));
  }
  Series whole(links().bins, kUnknown);
  for (const auto& [name, own] : by_queue) {
    if (name.empty() || is_depth(signal)) continue;
    for (const std::size_t bin : all_bins_)
      whole[bin] = std::isnan(whole[bin]) ? own[bin] : whole[bin] + std::fmax(own[bin], 0);
  }
  for (const auto& [name, own] : by_queue) whole = larger(std::move(whole), own);
  return whole;
}

}  // namespace nccl_skew
