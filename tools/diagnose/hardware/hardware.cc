#include "hardware.h"

#include <map>
#include <utility>

#include "model/report/thresholds.h"
#include "text/format.h"

namespace nccl_skew {
namespace {

// NVML's reasons for holding a GPU's clocks down.
constexpr std::pair<std::uint64_t, const char*> kReasons[] = {{0x40, "hardware thermal slowdown"},
                                                              {0x20, "software thermal slowdown"},
                                                              {0x80, "power brake"},
                                                              {0x8, "hardware slowdown"},
                                                              {0x4, "power cap"},
                                                              {0x2, "a clock setting"},
                                                              {0x10, "sync boost"}};

// Congestion counters move in any busy fabric. The others count errors.
bool counts_congestion(std::string_view name) {
  return name == "port_xmit_wait" || name.starts_with("np_") || name.starts_with("rp_");
}

class Quoter {
 public:
  Quoter(const Job& job, const HardwareLog& log) : job_(job), gpus_(log.gpus), hosts_(log.hosts) {}

  void quote_all(Report& report) const {
    std::vector<double> clocks;
    for (const auto& [rank, log] : gpus_) {
      if (log.samples > 0) clocks.push_back(log.mean_mhz());
    }
    const double typical_mhz = quantile(clocks, 0.5 + 0.5 / as_real(clocks.size() + 1));
    for (Finding& finding : report.findings) {
      if (finding.cause != Cause::kClockError) quote(finding, typical_mhz);
    }
  }

 private:
  void quote(Finding& finding, double typical_mhz) const {
    constexpr std::size_t kMostQuotes = 6;
    // Samples are a second apart, and hosts' raw clocks drift from job time.
    const Nanos slack = threshold::kSampleSlack + finding.end / 20'000;
    const bool hang = finding.cause == Cause::kHang;
    const Stretch time{finding.begin - finding.size - slack, finding.end + slack};
    const Stretch window = hang ? Stretch{finding.begin - threshold::kBeforeHang - slack, time.end} : time;
    std::set<Index> hosts = hosts_with(job_, finding.ranks);
    for (const Link& link : finding.links) hosts.insert({job_.ranks[link.from].host, job_.ranks[link.to].host});

    std::vector<std::string> quotes;
    if (finding.cause != Cause::kNetworkJitter || finding.kind == Kind::kGroup) {
      for (const Index rank : finding.ranks) quote_gpu(rank, window, typical_mhz, quotes);
      const bool sampled = std::ranges::all_of(finding.ranks, [&](Index rank) { return gpus_.contains(rank); });
      if (quotes.empty() && sampled && finding.origin == Origin::kGpu)
        quotes.emplace_back("NVML showed no throttling at the time.");
    }
    if (finding.cause != Cause::kArrivalJitter) quote_ports(hosts, window, quotes);
    for (const Index host : hosts) {
      const auto log = hosts_.find(host);
      const auto throttled = log != hosts_.end() ? log->second.throttled.during(window) : std::nullopt;
      if (!throttled) continue;
      quotes.push_back(fmt::format(
          "At the time, the job's cgroup on {} ran out of CPU quota and was throttled for {}; raise its CPU limit.",
          job_.hosts[host].name, format_duration(throttled->amount)));
    }
    if (quotes.size() > kMostQuotes) {
      quotes[kMostQuotes - 1] =
          fmt::format("There are {} more such readings; `nccl-skew dump` has them.", quotes.size() - kMostQuotes + 1);
      quotes.resize(kMostQuotes);
    }
    append(finding.context, quotes);
  }

  void quote_gpu(Index rank, Stretch window, double typical_mhz, std::vector<std::string>& quotes) const {
    const auto found = gpus_.find(rank);
    if (found == gpus_.end()) return;
    const GpuLog& log = found->second;
    auto episode = log.faults.during(window);
    if (const auto slowed = log.slowed.during(window);
        !episode && slowed && slowed->lowest_mhz < threshold::kBelowUsualClock * typical_mhz)
      episode = slowed;
    if (episode) {
      std::string reasons;
      for (const auto& [bit, name] : kReasons) {
        if ((episode->reasons & bit) != 0) list_item(reasons, name);
      }
      std::string text = fmt::format("At the time, the GPU of {} was throttled ({})", describe_rank(job_, rank),
                                     reasons.empty() ? fmt::format("reasons {:#x}", episode->reasons) : reasons);
      if (episode->lowest_mhz != UINT32_MAX)
        text += fmt::format(", down to {} MHz against the job's usual {:.0f}", episode->lowest_mhz, typical_mhz);
      if (episode->hottest > 0) text += fmt::format(", at up to {} °C", episode->hottest);
      quotes.push_back(text + ".");
    } else if (log.samples > 0 && log.mean_mhz() < threshold::kLowMeanClock * typical_mhz) {
      quotes.push_back(fmt::format("Over the run, the GPU of {} averaged {:.0f} MHz against the job's usual {:.0f}.",
                                   describe_rank(job_, rank), log.mean_mhz(), typical_mhz));
    }
  }

  // The median host's worst port, for each congestion counter.
  std::map<std::string, double> usual_congestion(Stretch window) const {
    std::map<std::string, std::vector<double>> rises;
    for (const auto& [host, log] : hosts_) {
      for (const auto& [key, episodes] : log.counters) {
        const auto rise = counts_congestion(key.second) ? episodes.during(window) : std::nullopt;
        if (!rise) continue;
        double& worst = rises.try_emplace(key.second, job_.hosts.size()).first->second[host];
        worst = std::max(worst, rise->amount);
      }
    }
    std::map<std::string, double> usual;
    for (const auto& [name, all] : rises) usual[name] = median(all);
    return usual;
  }

  void quote_ports(const std::set<Index>& hosts, Stretch window, std::vector<std::string>& quotes) const {
    std::map<std::string, double> usual = usual_congestion(window);
    for (const Index host : hosts) {
      const auto log = hosts_.find(host);
      if (log == hosts_.end()) continue;
      std::map<std::string, std::string> moved;  // by port

      for (const auto& [key, episodes] : log->second.states) {
        if (episodes.during(window)) list_item(moved[key.first], "changed to " + key.second);
      }
      for (const auto& [key, episodes] : log->second.counters) {
        const auto rise = episodes.during(window);
        if (!rise || rise->amount <= threshold::kCongestionStandsOut * usual[key.second]) continue;
        list_item(moved[key.first], fmt::format("{} +{:.0f}{}", key.second, std::max(rise->amount, 1.0),
                                                counts_congestion(key.second) ? " (congestion)" : ""));
      }
      for (const auto& [port, text] : moved)
        quotes.push_back(fmt::format("At the time, port {} of {} showed: {}.", port, job_.hosts[host].name, text));
    }
  }

  const Job& job_;
  const std::map<Index, GpuLog>& gpus_;
  const std::map<Index, HostLog>& hosts_;
};

}  // namespace

void quote_hardware(const HardwareLog& log, Report& report) { Quoter(report.job, log).quote_all(report); }

}  // namespace nccl_skew
