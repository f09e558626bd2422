// Serves an overview to Prometheus. docs/collector.md lists the metrics.
#pragma once

#include "collect/overview.h"
#include "collect/server.h"

namespace nccl_skew::collect {

class MetricsServer {
 public:
  // Of each job, only the worst are given.
  static constexpr std::size_t kMaxJobs = 32;
  static constexpr std::size_t kMaxRanks = 64;
  static constexpr std::size_t kMaxHosts = 64;
  static constexpr std::size_t kMaxLinks = 32;
  static constexpr std::size_t kMaxFindings = 16;

  // The functions are called on its own threads. Throws Error.
  MetricsServer(const wire::Address& address, std::function<Overview()> overview, std::function<ServerCounts()> counts);
  ~MetricsServer();

  const wire::Address& address() const { return address_; }

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
  wire::Address address_;
};

}  // namespace nccl_skew::collect
