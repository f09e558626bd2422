#include "samplers/net/queue_pairs.h"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "nccl_skew/netlink.h"

namespace nccl_skew::plugin {
namespace {

// The kernel's numbers, which its headers for programs leave out.
constexpr std::uint8_t kReliableConnection = 2;
constexpr std::uint8_t kReadyToReceive = 2;

// The kernel names the thread that made a queue pair, which is one of NCCL's. Signal 0 sends nothing.
bool is_own_thread(pid_t thread) { return syscall(SYS_tgkill, getpid(), thread, 0) == 0; }

std::uint64_t count_on(const netlink::Attributes& device) {
  for (const auto& entry : device.nested(RDMA_NLDEV_ATTR_RES_SUMMARY).all(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY)) {
    if (entry.text(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME) == "qp")
      return entry.number<std::uint64_t>(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR);
  }
  return 0;
}

}  // namespace

std::string QueuePairs::ask_kernel(int command, const std::string& attributes) {
  return netlink::ask(NETLINK_RDMA, static_cast<std::uint16_t>(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command)), NLM_F_DUMP,
                      attributes);
}

bool QueuePairs::list(std::uint32_t index, const std::string& name, std::vector<trace::QueuePair>& found) {
  const std::string answer = ask_(RDMA_NLDEV_CMD_RES_QP_GET, netlink::attribute(RDMA_NLDEV_ATTR_DEV_INDEX, index));
  bool connected = true;
  for (const netlink::Attributes message : netlink::messages(answer)) {
    for (const auto& entry : message.nested(RDMA_NLDEV_ATTR_RES_QP).all(RDMA_NLDEV_ATTR_RES_QP_ENTRY)) {
      const auto number = [&](int type) { return entry.number<std::uint32_t>(type); };
      if (!is_own_thread(entry.number<pid_t>(RDMA_NLDEV_ATTR_RES_PID)) ||
          entry.number<std::uint8_t>(RDMA_NLDEV_ATTR_RES_TYPE) != kReliableConnection)
        continue;
      const trace::QueuePair pair{name, number(RDMA_NLDEV_ATTR_PORT_INDEX), number(RDMA_NLDEV_ATTR_RES_LQPN),
                                  number(RDMA_NLDEV_ATTR_RES_RQPN)};
      if (entry.number<std::uint8_t>(RDMA_NLDEV_ATTR_RES_STATE) < kReadyToReceive) {
        connected = false;
      } else if (recorded_.size() < kMostRecorded && recorded_.emplace(index, pair.number, pair.peer_number).second) {
        found.push_back(pair);
      }
    }
  }
  return connected;
}

std::vector<trace::QueuePair> QueuePairs::scan() {
  std::vector<trace::QueuePair> found;
  if (recorded_.size() == kMostRecorded) return found;
  const std::string answer = ask_(RDMA_NLDEV_CMD_RES_GET, "");
  for (const netlink::Attributes summary : netlink::messages(answer)) {
    const auto index = summary.number<std::uint32_t>(RDMA_NLDEV_ATTR_DEV_INDEX);
    Device& device = devices_[index];
    if (const std::uint64_t count = count_on(summary); count != device.counted) {
      device = {count, true};
    } else if (device.due) {
      device.due = !list(index, summary.text(RDMA_NLDEV_ATTR_DEV_NAME), found);
    }
  }
  return found;
}

}  // namespace nccl_skew::plugin
