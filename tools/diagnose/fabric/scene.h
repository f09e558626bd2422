// The switches' counters in the bins of the job's links.
#pragma once

#include "routes.h"

namespace nccl_skew {

// By bin. What is not known is NaN.
using Series = std::vector<double>;
using Bins = std::vector<std::size_t>;

std::vector<double> known_of(const Series& series, const Bins& bins);
// Nothing if none of them is known.
std::optional<double> sum_of(const Series& series, const Bins& bins);
std::optional<double> mean_of(const Series& series, const Bins& bins);
std::optional<double> peak_of(const Series& series, const Bins& bins);

// Bin by bin, and what is known where only one is.
Series larger(Series a, const Series& b);

struct PortRef {
  const std::string* switch_name = nullptr;
  const std::string* name = nullptr;
  const Port* port = nullptr;
  Routes::Hop hop;
};

class Scene {
 public:
  struct Flow {
    Link link;
    Routes::Way way;
    Routes::Way back;
    const std::vector<LinkSeries::Cell>* cells = nullptr;

    double bytes(const Bins& bins) const;
  };

  // It corrects the switches' clocks by the job's own traffic, and warns of that.
  Scene(const SwitchTelemetry& telemetry, Report& report);

  const Job& job() const { return report_.job; }
  const LinkSeries& links() const { return report_.link_series; }
  const Routes& routes() const { return routes_; }
  const Bins& all_bins() const { return all_bins_; }
  // Those between hosts.
  const std::vector<Flow>& flows() const { return flows_; }
  // Those of the switches that any of them may cross.
  const std::vector<PortRef>& ports() const { return ports_; }
  // The other end of its cable, if that is monitored.
  const PortRef* far_end(const PortRef& port) const;

  // The job's bytes through each of its hosts' switches.
  std::map<Index, Series> leaves_traffic() const;
  // Of one queue, or else of the whole port.
  Series series(const PortRef& port, Signal signal, const std::string* queue = nullptr) const;

 private:
  Series bin(const Counter& counter, Nanos clock_error) const;
  void correct_clocks(const SwitchTelemetry& telemetry, std::vector<std::string>& warnings);

  const Report& report_;
  const Routes routes_;
  Bins all_bins_;
  std::vector<WallTime> edges_;
  std::vector<Flow> flows_;
  std::vector<PortRef> ports_;
  std::multimap<Index, const PortRef*> by_device_;
  std::map<Index, Nanos> clock_errors_;  // by device
};

std::set<std::string> queues_of(const Port& port);

}  // namespace nccl_skew
