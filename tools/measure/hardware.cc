#include "hardware.h"

#include "model/report/thresholds.h"

namespace nccl_skew {

namespace {

// NVML's reasons for holding a GPU's clocks down.
constexpr std::uint64_t kIdle = 0x1;
constexpr std::uint64_t kFaults = 0x8 | 0x20 | 0x40 | 0x80;  // a busy and healthy GPU may show the others

void add(GpuLog& log, const trace::GpuState& state, Episode episode) {
  episode.reasons = state.reasons;
  if (state.sm_mhz > 0) episode.lowest_mhz = state.sm_mhz;
  episode.hottest = state.celsius;
  if ((state.reasons & kFaults) != 0) log.faults.add(episode);
  if ((state.reasons & kIdle) != 0 || state.sm_mhz == 0) return;
  log.best_mhz = std::max(log.best_mhz, state.sm_mhz);
  log.sum_mhz += state.sm_mhz;
  ++log.samples;
  if (state.reasons != 0 && state.sm_mhz < threshold::kSlowedClock * log.best_mhz) log.slowed.add(episode);
}

}  // namespace

void HardwareLog::take(const Job& job, const Telemetry& item) {
  const auto episode = [&](RawTime at, double amount) {
    const Nanos time = to_nanos(as_real(at - job.hosts[item.host].origin));
    return Episode{time - kSecond, time, amount};
  };
  if (const auto* gpu = std::get_if<trace::GpuState>(&item.record)) {
    if (const Index rank = item.rank_of(gpu->gpu); rank != kNobody) add(gpus[rank], *gpu, episode(gpu->at, 1));
  } else if (const auto* cpu = std::get_if<trace::CpuThrottling>(&item.record)) {
    hosts[item.host].throttled.add(episode(cpu->at, as_real(cpu->throttled_ns)));
  } else if (const auto* port = std::get_if<trace::PortChange>(&item.record)) {
    constexpr std::size_t kMostSeries = 1024;  // of a host
    HostLog& log = hosts[item.host];
    if (!port->state.empty() && log.states.size() < kMostSeries)
      log.states[{port->port, port->state}].add(episode(port->at, 1));
    for (const trace::CounterRise& counter : port->counters) {
      const std::pair key(port->port, counter.name);
      if (log.counters.size() < kMostSeries || log.counters.contains(key))
        log.counters[key].add(episode(port->at, as_real(counter.rise)));
    }
  }
}

}  // namespace nccl_skew
