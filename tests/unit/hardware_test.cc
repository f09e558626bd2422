#include "diagnose/hardware/hardware.h"

#include <gtest/gtest.h>

namespace nccl_skew {
namespace {

// Four hosts with a rank each, and a finding about rank 1 from 100 to 200 s.
class Quotes : public testing::Test {
 protected:
  Quotes() {
    for (Index i = 0; i < 4; ++i) {
      job.hosts.push_back({"node" + std::to_string(i)});
      job.ranks.push_back({.number = i, .host = i});
    }
  }
  static RawTime at(int second) { return {second * kSecond}; }
  void take(Index rank, trace::Record record) { log.take(job, {rank, rank, {rank}, std::move(record)}); }
  std::string context(Cause cause) {
    Report report{job};
    report.findings = {
        {.cause = cause, .ranks = {1}, .origin = Origin::kGpu, .begin = 100 * kSecond, .end = 200 * kSecond}};
    quote_hardware(log, report);
    return std::accumulate(report.findings[0].context.begin(), report.findings[0].context.end(), std::string());
  }

  Job job;
  HardwareLog log;
};

TEST_F(Quotes, LeaveOutWhatIsOrdinaryOrOfAnotherTimeOrPlace) {
  for (int second = 1; second < 300; ++second) {
    for (Index rank = 0; rank < 4; ++rank) {
      const bool hot = (rank == 1 && second < 20) || (rank == 2 && second == 150);
      take(rank, trace::GpuState{at(second), 0, 1700, 2600, 70, hot ? 0x20U : 0x4U});
      take(rank, trace::PortChange{at(second), "mlx5_0:1", "", {{"port_xmit_wait", 1000}}});
    }
  }
  take(1, trace::PortChange{at(250), "mlx5_0:1", "", {{"symbol_error", 5}}});
  EXPECT_EQ(context(Cause::kArrivalJitter), "NVML showed no throttling at the time.");
  EXPECT_EQ(context(Cause::kNetworkJitter), "");
}

TEST_F(Quotes, GiveWhatMovedAtTheSameTime) {
  take(1, trace::PortChange{at(150), "mlx5_0:1", "DOWN", {{"symbol_error", 5}, {"rp_cnp_handled", 900}}});
  EXPECT_EQ(context(Cause::kNetworkJitter),
            "At the time, port mlx5_0:1 of node1 showed: changed to DOWN, rp_cnp_handled +900 (congestion), "
            "symbol_error +5.");
  take(1, trace::CpuThrottling{at(150), 3, 250 * kMillisecond});
  EXPECT_NE(context(Cause::kArrivalJitter).find("throttled for 250 ms"), std::string::npos);
  for (Index rank = 0; rank < 4; ++rank)
    take(rank, trace::GpuState{at(150), 0, rank == 1 ? 1200U : 1980U, 2600, 60, 0x2});
  EXPECT_NE(context(Cause::kArrivalJitter).find("averaged 1200 MHz against the job's usual 1980"), std::string::npos);
}

}  // namespace
}  // namespace nccl_skew
