// What the host says about its CPU quota, its RDMA ports and this process's libraries. None of it need be there.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "nccl_skew/trace/records.h"

namespace nccl_skew::plugin {

class CpuQuota {
 public:
  // Finds the nearest of this process's cgroups that has a quota, in version 2 or 1.
  CpuQuota();

  // Empty if there is no quota.
  const std::string& folder() const { return folder_; }
  // Nothing the first time, or if the cgroup was not throttled since the last.
  std::optional<trace::CpuThrottling> sample();
  void forget() { last_.reset(); }

 private:
  std::string folder_;
  std::optional<trace::CpuThrottling> last_;
};

class RdmaPorts {
 public:
  // The ports on which something has moved since the last time.
  std::vector<trace::PortChange> sample();
  void forget() { ports_.reset(); }

 private:
  struct Port {
    std::string name;
    std::string folder;
    std::string state;
    std::map<std::string, std::uint64_t> counters;  // by path within the folder
  };
  static std::vector<Port> find();

  std::optional<std::vector<Port>> ports_;
};

// The loaded libraries that move data between GPUs without NCCL, by their common names.
std::set<std::string> find_bypasses();

}  // namespace nccl_skew::plugin
