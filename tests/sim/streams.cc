#include "sim/streams.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "sim/fabric.h"
#include "sim/shapes.h"

namespace sim {
namespace {

using nccl_skew::Function;

constexpr double kLaunchLatency = 8 * kUs;

// Ranks take turns, and each goes on until it issues an operation that the other members have yet to issue.
class Machine {
 public:
  explicit Machine(const Plan& plan)
      : plan_(plan), noise_(plan.seed), shapes_(plan, history_.groups), fabric_(plan, history_), ranks_(plan.ranks()) {
    history_.acts.resize(plan.ranks());
    for (Rank& rank : ranks_) {
      rank.host = 50 * kMs + noise_.uniform(0, 2 * kMs);
      rank.speed = noise_.gpu_speed() * (1 + plan.model.gpu_spread * noise_.uniform(-1, 1));
    }
  }

  History run(const std::function<void(History&)>& after_step) {
    for (step_ = 0; step_ < plan_.steps; ++step_) {
      begin_step();
      for (bool moved = true; std::exchange(moved, false);) {
        for (int rank = 0; rank < plan_.ranks(); ++rank) moved = go_on(rank) || moved;
      }
      if (std::ranges::any_of(ranks_, [](const Rank& rank) { return rank.next < rank.program.size(); }))
        throw std::logic_error("the simulated job deadlocks");
      if (after_step) after_step(history_);
    }
    history_.step_starts.push_back(latest());
    return std::move(history_);
  }

 private:
  struct Rank {
    double host = 0;
    double speed = 1;
    double batch = 1;
    std::map<int, double> streams;  // when each is free
    std::map<int, double> groups;   // likewise, since a communicator runs one kernel at a time
    std::map<std::tuple<int, Function, int>, std::uint64_t> counts;
    std::vector<Instruction> program;
    std::vector<double> finishes;  // by instruction
    std::size_t next = 0;
    std::size_t first_act = 0;  // of the kernel that it has issued
    int unmatched = 0;          // operations of that
  };

  double latest() const {
    double time = 0;
    for (const Rank& rank : ranks_) {
      for (const auto& [stream, free] : rank.streams) time = std::max(time, free);
    }
    return time > 0 ? time : 50 * kMs;
  }

  double sum_of(FaultType type, int rank) const {
    double sum = 0;
    for (const Fault& fault : plan_.faults) {
      if (fault.type == type && active(fault, step_) && std::ranges::count(fault.ranks, rank) > 0) sum += fault.size;
    }
    return sum;
  }

  void begin_step() {
    history_.step_starts.push_back(latest());
    std::vector<double> batches(ranks_.size());
    for (double& batch : batches) batch = 1 + plan_.model.uneven * noise_.uniform(-1, 1);
    const double forward = plan_.piece * plan_.model.layers;
    for (int index = 0; index < plan_.ranks(); ++index) {
      Rank& rank = ranks_[index];
      rank.program = shapes_.step(index, step_);
      rank.finishes.assign(rank.program.size(), 0);
      rank.next = 0;
      rank.batch = batches[shapes_.replica_of(index)];
      const bool logs = plan_.model.chores && index == 0 && step_ % 5 == 4;
      const bool saves = plan_.model.chores && index == 0 && step_ % 16 == 15;
      // A host that does not read the loss is still kept within a step of its GPU, here by copying the batch.
      rank.host = std::max(rank.host, rank.streams[kComputeStream] - (logs || saves ? 0 : 0.2 * forward));
      rank.host += 0.1 * forward * noise_.uniform(0.95, 1.05) + sum_of(FaultType::kLoaderStall, index) +
                   (logs ? 0.4 * forward : 0) + (saves ? 8 * forward : 0);
    }
  }

  bool go_on(int index) {
    Rank& rank = ranks_[index];
    const std::size_t before = rank.next;
    for (; rank.unmatched == 0 && rank.next < rank.program.size(); ++rank.next) {
      const Instruction& instruction = rank.program[rank.next];
      double& computed = rank.streams[kComputeStream];
      if (!plan_.graphs || rank.next == 0) rank.host += plan_.model.host_calls * noise_.host_call();
      if (instruction.type == Instruction::kCompute) {
        computed = std::max(computed, rank.host + kLaunchLatency) + instruction.length * rank.speed * noise_.compute() *
                                                                        (instruction.by_batch ? rank.batch : 1) *
                                                                        (1 + sum_of(FaultType::kSlowGpu, index));
      } else if (instruction.type == Instruction::kWait) {
        if (instruction.follows >= 0) computed = std::max(computed, rank.finishes[instruction.follows]);
      } else if (instruction.type == Instruction::kSynchronise) {
        rank.host = std::max(rank.host, computed);
      } else {
        issued_[index] = rank.next;
        issue(index, instruction);
      }
    }
    return rank.next != before;
  }

  void issue(int index, const Instruction& kernel) {
    Rank& rank = ranks_[index];
    auto& acts = history_.acts[index];
    const double input = kernel.follows >= 0 ? rank.finishes[kernel.follows] : rank.streams[kComputeStream];
    const double start =
        std::max({input, rank.streams[kernel.stream], rank.groups[kernel.group], rank.host + kLaunchLatency}) +
        noise_.kernel_gap();
    const std::array<double, kChannels> starts{start, start + noise_.channel_stagger()};
    rank.first_act = acts.size();
    const auto add = [&](Function function, int peer, std::uint64_t bytes) {
      acts.push_back({{.group = kernel.group,
                       .function = function,
                       .sequence = rank.counts[{kernel.group, function, peer}]++,
                       .peer = peer,
                       .bytes = bytes,
                       .joins_previous = acts.size() > rank.first_act,
                       .stream = static_cast<std::uint8_t>(kernel.stream),
                       .launch = rank.host,
                       .start = starts},
                      {}});
    };
    for (const auto& [function, peer, bytes] : kernel.messages) add(function, peer, bytes);
    if (kernel.messages.empty()) add(kernel.function, 0, kernel.bytes);

    const std::vector<int>& members = history_.groups[kernel.group].ranks;
    if (kernel.type == Instruction::kCollective || kernel.function == Function::kAllToAll) {
      rank.unmatched = 1;
      return join({kernel.group, -1, -1}, {index, &acts[rank.first_act]}, members.size(), kernel.function);
    }
    const int me = static_cast<int>(std::ranges::find(members, index) - members.begin());
    rank.unmatched = static_cast<int>(kernel.messages.size());
    for (std::size_t i = rank.first_act; i < acts.size(); ++i) {
      const bool sends = acts[i].function == Function::kSend;
      join({kernel.group, sends ? me : acts[i].peer, sends ? acts[i].peer : me}, {index, &acts[i]}, 2,
           Function::kSendRecv);
    }
  }

  // A rank adds no act while it waits here, so the pointers to its acts stay good.
  void join(std::tuple<int, int, int> key, Member member, std::size_t size, Function function) {
    Members& waiting = waiting_[key];
    waiting.push_back(member);
    if (waiting.size() < size) return;
    Members members = std::exchange(waiting, {});
    std::ranges::sort(members, {},
                      [](const Member& m) { return m.act->function == Function::kRecv ? 1 << 30 : m.rank; });
    if (function == Function::kSendRecv) {
      fabric_.send(members, step_);
    } else {
      function == Function::kAllToAll ? fabric_.all_to_all(members, step_) : fabric_.all_reduce(members, step_);
    }
    auto& arrivals = history_.arrivals.emplace_back();
    for (const Member& one : members) {
      arrivals.emplace_back(one.rank, one.act->start[0]);
      finish(one);
    }
  }

  void finish(const Member& member) {
    Rank& rank = ranks_[member.rank];
    const Instruction& kernel = rank.program[issued_[member.rank]];
    double& end = rank.finishes[issued_[member.rank]];
    rank.streams[kernel.stream] = rank.groups[kernel.group] = end = std::max(end, member.finish);
    // In a kernel that sends and receives, the stop is the sending thread's.
    auto& acts = history_.acts[member.rank];
    if (--rank.unmatched == 0 && kernel.messages.size() == 2 && kernel.function != Function::kAllToAll)
      acts[rank.first_act + 1].stop = acts[rank.first_act].stop;
  }

  const Plan& plan_;
  Noise noise_;
  History history_;
  Shapes shapes_;
  Fabric fabric_;
  std::vector<Rank> ranks_;
  std::map<int, std::size_t> issued_;                     // each rank's latest kernel, among its instructions
  std::map<std::tuple<int, int, int>, Members> waiting_;  // by group, sender and receiver
  int step_ = 0;
};

}  // namespace

History run_streams(const Plan& plan, const std::function<void(History&)>& after_step) {
  return Machine(plan).run(after_step);
}

double true_lost_share(const Plan& plan, std::size_t fault) {
  Plan mended = plan;
  mended.faults.erase(mended.faults.begin() + static_cast<std::ptrdiff_t>(fault));
  const std::vector<double> with = run(plan).step_starts;
  return (with.back() - run(mended).step_starts.back()) / (with.back() - with.front());
}

}  // namespace sim
