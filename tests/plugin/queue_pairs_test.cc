// Against a made-up kernel. tests/fabric/test_soft_roce.py has a real one.
#include "samplers/net/queue_pairs.h"

#include <gtest/gtest.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <random>
#include <thread>

#include "nccl_skew/netlink.h"

namespace nccl_skew::plugin {
namespace {

using netlink::attribute;

std::string nest(int type, const std::string& inner) {
  return native_bytes(
             nlattr{static_cast<std::uint16_t>(4 + inner.size()), static_cast<std::uint16_t>(type | NLA_F_NESTED)}) +
         inner;
}

struct Kernel {
  struct Pair {
    std::uint32_t number;
    pid_t thread = gettid();
    std::uint8_t state = 3;
    std::uint8_t type = 2;
  };

  static std::string message(const std::string& attributes) {
    const std::string body = attribute(RDMA_NLDEV_ATTR_DEV_INDEX, 7U) +
                             attribute(RDMA_NLDEV_ATTR_DEV_NAME, std::to_array("mlx5_7")) + attributes;
    return native_bytes(nlmsghdr{static_cast<std::uint32_t>(sizeof(nlmsghdr) + body.size()), 5130}) + body;
  }
  std::string summary() const {
    const auto entry = [](const std::array<char, 3>& name, std::uint64_t count) {
      return nest(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY, attribute(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, name) +
                                                         attribute(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, count));
    };
    return message(nest(RDMA_NLDEV_ATTR_RES_SUMMARY, entry({"cq"}, 1) + entry({"qp"}, pairs.size())));
  }
  std::string listing() {
    ++listings;
    std::string answer;
    for (const Pair& pair : pairs) {
      const std::string entry =
          attribute(RDMA_NLDEV_ATTR_PORT_INDEX, 1U) + attribute(RDMA_NLDEV_ATTR_RES_LQPN, pair.number) +
          attribute(RDMA_NLDEV_ATTR_RES_RQPN, pair.number + 100) + attribute(RDMA_NLDEV_ATTR_RES_TYPE, pair.type) +
          attribute(RDMA_NLDEV_ATTR_RES_STATE, pair.state) + attribute(RDMA_NLDEV_ATTR_RES_PID, pair.thread);
      answer += message(nest(RDMA_NLDEV_ATTR_RES_QP, nest(RDMA_NLDEV_ATTR_RES_QP_ENTRY, entry)));
    }
    return answer;
  }
  std::string answer(int command) { return command == RDMA_NLDEV_CMD_RES_GET ? summary() : listing(); }

  // On a thread of its own, as in the plugin.
  std::string scan() {
    std::string found;
    std::jthread([&] {
      for (const trace::QueuePair& pair : watched.scan())
        found += pair.device + "/" + std::to_string(pair.port) + " " + std::to_string(pair.number) + ">" +
                 std::to_string(pair.peer_number) + ";";
    }).join();
    return found;
  }

  std::vector<Pair> pairs;
  int listings = 0;
  QueuePairs watched{[this](int command, const std::string&) { return answer(command); }};
};

TEST(QueuePairs, OnlyThisProcessesReliableOnesAreRecordedAndEachOnce) {
  Kernel kernel{{{1, 0}, {17}, {18, getppid()}, {19, gettid(), 3, 4}, {20, gettid(), 1}}};
  kernel.scan();
  EXPECT_EQ(kernel.scan(), "mlx5_7/1 17>117;");
  kernel.pairs.back().state = 2;
  EXPECT_EQ(kernel.scan(), "mlx5_7/1 20>120;");
  EXPECT_EQ(kernel.scan(), "");
}

TEST(QueuePairs, ADeviceIsNotListedWhileConnectionsAreMadeNorAgainUntilTheyChange) {
  Kernel kernel;
  for (std::uint32_t number = 1; number <= 2; ++number) {
    kernel.pairs.push_back({number});
    kernel.scan();
  }
  EXPECT_EQ(kernel.listings, 0);
  EXPECT_EQ(kernel.scan(), "mlx5_7/1 1>101;mlx5_7/1 2>102;");
  for (int again = 0; again < 5; ++again) kernel.scan();
  EXPECT_EQ(kernel.listings, 1);
  kernel.pairs.push_back({3});
  kernel.scan();
  EXPECT_EQ(kernel.scan(), "mlx5_7/1 3>103;");
}

TEST(QueuePairs, NoMoreThanTheLimitAreKeptAndThenTheKernelIsLeftAlone) {
  Kernel kernel;
  for (std::uint32_t number = 0; number < QueuePairs::kMostRecorded + 10; ++number) kernel.pairs.push_back({number});
  kernel.scan();
  EXPECT_EQ(std::ranges::count(kernel.scan(), ';'), QueuePairs::kMostRecorded);
  kernel.pairs.pop_back();
  EXPECT_EQ(kernel.scan() + kernel.scan(), "");
  EXPECT_EQ(kernel.listings, 1);
}

TEST(QueuePairs, ADamagedAnswerGivesNoMoreThanAWholeOne) {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 draw(seed);
    Kernel kernel{{{17}, {18}}};
    QueuePairs watched([&](int command, const std::string&) {
      std::string answer = kernel.answer(command);
      answer[draw() % answer.size()] = static_cast<char>(draw());
      return answer.substr(0, answer.size() - draw() % 2 * (draw() % answer.size()));
    });
    watched.scan();
    EXPECT_LE(watched.scan().size(), 2U) << seed;
  }
}

}  // namespace
}  // namespace nccl_skew::plugin
