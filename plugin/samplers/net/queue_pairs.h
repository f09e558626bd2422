// The process's RDMA connections. NCCL tells no plugin of its queue pairs, so the kernel is asked, as `rdma resource`
// does. The job's own verbs objects are never touched.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "nccl_skew/trace/net_records.h"

namespace nccl_skew::plugin {

class QueuePairs {
 public:
  static constexpr std::size_t kMostRecorded = 4096;

  // The kernel's dump for one of its RDMA commands, with those attributes.
  using Ask = std::function<std::string(int command, const std::string& attributes)>;
  static std::string ask_kernel(int command, const std::string& attributes);

  explicit QueuePairs(Ask ask = ask_kernel) : ask_(std::move(ask)) {}

  // Those that are connected, and were not returned before. To list a device, the kernel queries each of its queue
  // pairs in the NIC's firmware, which making a connection needs too. So a device is listed only when their number has
  // changed, and has then stood still from one scan to the next.
  std::vector<trace::QueuePair> scan();

 private:
  struct Device {
    std::uint64_t counted = 0;
    bool due = false;
  };
  // False if one of this process's is still being connected.
  bool list(std::uint32_t index, const std::string& name, std::vector<trace::QueuePair>& found);

  const Ask ask_;
  std::map<std::uint32_t, Device> devices_;
  std::set<std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>> recorded_;
};

}  // namespace nccl_skew::plugin
