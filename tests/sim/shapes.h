// What each rank of a training or serving job does in one step, as a list of calls that its host makes.
#pragma once

#include "sim/history.h"
#include "sim/noise.h"

namespace sim {

inline constexpr int kComputeStream = 1;

struct Instruction {
  enum Type {
    kCompute,     // on the compute stream
    kCollective,  // its stream first waits for the compute so far, or for `follows`
    kExchange,    // one kernel of sends and receives
    kWait,        // the compute stream waits for `follows`
    kSynchronise  // the host waits for the compute stream
  };
  struct Message {
    nccl_skew::Function function;
    int peer;
    std::uint64_t bytes;
  };

  Type type = kCompute;
  double length = 0;
  bool by_batch = true;  // its length goes with the batch's
  int group = 0;
  nccl_skew::Function function{};
  std::uint64_t bytes = 0;
  int stream = kComputeStream;
  int follows = -1;  // an earlier instruction of this step
  std::vector<Message> messages;
};

class Shapes {
 public:
  // Adds the job's groups.
  Shapes(const Plan& plan, std::vector<Group>& groups);

  std::vector<Instruction> step(int rank, int step) const;
  // Ranks of one replica get the same batch.
  int replica_of(int rank) const;

 private:
  class Writer;

  const Plan& plan_;
  const std::vector<Group>& groups_;
  // By rank, or -1.
  std::vector<int> world_;
  std::vector<int> tensor_;
  std::vector<int> data_;
  std::vector<int> pipeline_;
};

}  // namespace sim
