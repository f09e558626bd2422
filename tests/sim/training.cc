// The training loop. Operations are run in an order in which each one's members have nothing else before it.
#include <algorithm>
#include <set>
#include <utility>

#include "sim/fabric.h"
#include "sim/streams.h"

namespace sim {
namespace {

using nccl_skew::Function;

constexpr std::uint64_t kActivationBytes = 512 << 10;
constexpr std::uint64_t kGradientBytes = 2 << 20;
constexpr std::size_t kExpertGroup = 4;
constexpr double kLaunchLatency = 8 * kUs;

class Training {
 public:
  explicit Training(const Plan& plan) : plan_(plan), noise_(plan.seed), fabric_(plan, history_) {
    history_.acts.resize(plan.ranks());
    std::vector<double> stage_speeds(plan.pipeline);
    for (double& speed : stage_speeds) speed = noise_.stage_speed();
    for (int rank = 0; rank < plan.ranks(); ++rank) {
      ranks_.push_back({.now = 50 * kMs + noise_.uniform(0, 20 * kMs),
                        .speed = noise_.gpu_speed() * stage_speeds[stage_of(rank)],
                        .backlog = noise_.backlog()});
    }
    const int per_stage = plan.tensor * plan.data;
    world_ = make_groups([](int) { return 0; })[0];
    tensor_ = make_groups([&](int rank) { return rank / plan.tensor; });
    data_ = make_groups([&](int rank) { return stage_of(rank) * plan.tensor + rank % plan.tensor; });
    pipeline_ = make_groups([&](int rank) { return rank % per_stage; });
    if (plan.experts)
      experts_ = make_groups([&](int rank) {
        return rank / (plan.tensor * static_cast<int>(kExpertGroup)) * plan.tensor + rank % plan.tensor;
      });
  }

  History run(const std::function<void(History&)>& after_step) {
    for (step_ = 0; step_ < plan_.steps; ++step_) {
      begin_step();
      for (const bool forward : {true, false}) {
        for (int microbatch = 0; microbatch < plan_.microbatches; ++microbatch) {
          for (int i = 0; i < plan_.pipeline; ++i) run_stage(forward ? i : plan_.pipeline - 1 - i, forward);
        }
      }
      for (const int group : experts_) exchange_tokens(group);
      for (const int group : data_) collective(group, Function::kAllReduce, kGradientBytes);
      if (plan_.broadcasts) share_state();
      collective(world_, Function::kAllReduce, 8);
      if (after_step) after_step(history_);
    }
    history_.step_starts.push_back(latest());
    return std::move(history_);
  }

 private:
  struct RankState {
    double now;
    double speed;
    double backlog;
    double launched = 0;
    double host_delay = 0;  // that the next launch will suffer
    double gpu_delay = 0;   // that the next kernel will suffer, though launched in time
    bool worked = false;    // in this step
    std::map<std::tuple<int, Function, int>, std::uint64_t> counts;
  };

  int stage_of(int rank) const { return rank / (plan_.tensor * plan_.data); }
  double latest() const {
    return std::max_element(ranks_.begin(), ranks_.end(), [](const auto& a, const auto& b) { return a.now < b.now; })
        ->now;
  }

  // Groups of one rank are left out.
  std::vector<int> make_groups(const auto& key) {
    std::map<int, std::vector<int>> members;
    for (int rank = 0; rank < plan_.ranks(); ++rank) members[key(rank)].push_back(rank);
    std::vector<int> made;
    for (auto& [unused, ranks] : members) {
      if (ranks.size() < 2) continue;
      made.push_back(static_cast<int>(history_.groups.size()));
      history_.groups.push_back({noise_.bits(), std::move(ranks)});
    }
    return made;
  }

  void begin_step() {
    history_.step_starts.push_back(latest());
    for (RankState& rank : ranks_) {
      rank.worked = false;
      if (plan_.checkpoints && step_ % 12 == 11) rank.now += 300 * kMs * noise_.uniform(0.8, 1.2);
      if (step_ == plan_.steps / 2) rank.now += plan_.idle_gap;
    }
    for (const Fault& fault : plan_.faults) {
      if (fault.type != FaultType::kMovingLateness || !active(fault, step_)) continue;
      std::set<int> unlucky;
      while (std::ssize(unlucky) < std::max(plan_.ranks() / 8, 1)) unlucky.insert(noise_.below(ranks_.size()));
      for (const int rank : unlucky) moving_[rank] = fault.size;
    }
  }

  void work(int rank, double pieces) {
    RankState& state = ranks_[rank];
    state.now += pieces * plan_.piece * state.speed;
    if (const auto unlucky = moving_.extract(rank)) state.host_delay += unlucky.mapped();
    for (const Fault& fault : plan_.faults) {
      if (!active(fault, step_) || (fault.once_a_step && state.worked) ||
          !std::binary_search(fault.ranks.begin(), fault.ranks.end(), rank))
        continue;
      if (fault.type == FaultType::kLateGpu || fault.type == FaultType::kSlowStage) state.gpu_delay += fault.size;
      if (fault.type == FaultType::kLateHost) state.host_delay += fault.size;
    }
    state.worked = true;
  }

  // Adds the rank's next act. A message's `peer` is within the group.
  Act& arrive(int rank, int group, Function function, std::uint64_t bytes, int peer = 0, bool joins_previous = false) {
    RankState& state = ranks_[rank];
    auto& acts = history_.acts[rank];
    Act act{{.group = group,
             .function = function,
             .sequence = state.counts[{group, function, peer}]++,
             .peer = peer,
             .bytes = bytes,
             .joins_previous = joins_previous},
            {}};
    if (joins_previous) {
      act.launch = acts.back().launch;
      act.start = acts.back().start;
      return acts.emplace_back(std::move(act));
    }
    const double on_time = state.now - state.backlog * noise_.uniform(1, 2);
    // NCCL connects on first use.
    state.now += noise_.arrival() + state.host_delay + std::exchange(state.gpu_delay, 0) +
                 (act.sequence == 0 && group == world_ ? noise_.uniform(0, 200 * kMs) : 0);
    state.launched = std::min(std::max(state.host_delay > 0 ? state.now : on_time, state.launched + 5 * kUs),
                              state.now - kLaunchLatency);
    state.host_delay = 0;
    act.launch = state.launched;
    act.start = {state.now, state.now + noise_.channel_stagger()};
    return acts.emplace_back(std::move(act));
  }

  void leave(const Members& members) {
    auto& arrivals = history_.arrivals.emplace_back();
    for (const Member& member : members) {
      arrivals.emplace_back(member.rank, member.act->start[0]);
      ranks_[member.rank].now = member.finish;
    }
  }

  void collective(int group, Function function, std::uint64_t bytes) {
    Members members;
    members.reserve(history_.groups[group].ranks.size());
    for (const int rank : history_.groups[group].ranks)
      members.push_back({rank, &arrive(rank, group, function, bytes)});
    function == Function::kAllReduce ? fabric_.all_reduce(members, step_)
                                     : fabric_.chain(members, function == Function::kBroadcast, step_);
    leave(members);
  }

  // All forward passes, then all backward passes, so stages idle while the pipeline fills and drains.
  void run_stage(int stage, bool forward) {
    const int per_stage = plan_.tensor * plan_.data;
    for (int layer = 0; layer < 2; ++layer) {
      for (int rank = stage * per_stage; rank < (stage + 1) * per_stage; ++rank) work(rank, forward ? 1 : 2);
      for (const int group : tensor_) {
        if (stage_of(history_.groups[group].ranks[0]) == stage)
          collective(group, Function::kAllReduce, kActivationBytes);
      }
    }
    // Without tensor or pipeline parallelism, gradients are reduced in buckets during the backward pass.
    if (!forward && tensor_.empty() && pipeline_.empty())
      collective(data_[0], Function::kAllReduce, kGradientBytes / 2);
    const int next = forward ? stage + 1 : stage - 1;
    if (next < 0 || next >= plan_.pipeline) return;
    for (const int group : pipeline_) {
      const auto& ranks = history_.groups[group].ranks;
      Members pair{{ranks[stage], &arrive(ranks[stage], group, Function::kSend, kActivationBytes, next)},
                   {ranks[next], &arrive(ranks[next], group, Function::kRecv, kActivationBytes, stage)}};
      fabric_.send(pair, step_);
      leave(pair);
    }
  }

  // The first member's expert is popular, and gets three times the tokens.
  void exchange_tokens(int group) {
    const auto& ranks = history_.groups[group].ranks;
    const int size = static_cast<int>(ranks.size());
    std::map<std::pair<int, int>, std::uint64_t> bytes;
    const auto between = [&](int from, int to) {
      const auto [at, fresh] = bytes.try_emplace({from, to});
      if (fresh) at->second = static_cast<std::uint64_t>(noise_.uniform(64, 256)) * 1024 * (to == 0 ? 3 : 1);
      return at->second;
    };
    Members members;
    for (int me = 0; me < size; ++me) {
      work(ranks[me], 1);
      const std::size_t first = history_.acts[ranks[me]].size();
      for (int round = 1; round < size; ++round) {
        const int to = (me + round) % size;
        const int from = (me + size - round) % size;
        arrive(ranks[me], group, Function::kSend, between(me, to), to, round > 1);
        arrive(ranks[me], group, Function::kRecv, between(from, me), from, true);
      }
      members.push_back({ranks[me], &history_.acts[ranks[me]][first]});
    }
    fabric_.all_to_all(members, step_);
    leave(members);
    for (const int rank : ranks) work(rank, 1);
  }

  void share_state() {
    for (const Function function : {Function::kBroadcast, Function::kReduce}) {
      for (const int group : tensor_.empty() ? std::vector{world_} : tensor_) {
        for (const int rank : history_.groups[group].ranks) work(rank, 1);
        collective(group, function, 1024);
      }
    }
  }

  const Plan& plan_;
  Noise noise_;
  History history_;
  Fabric fabric_;
  std::vector<RankState> ranks_;
  std::map<int, double> moving_;
  int step_ = 0;
  int world_ = 0;
  std::vector<int> tensor_;
  std::vector<int> data_;
  std::vector<int> pipeline_;
  std::vector<int> experts_;
};

}  // namespace

History run(const Plan& plan, const std::function<void(History&)>& after_step) {
  return plan.shape == Shape::kSerial ? Training(plan).run(after_step) : run_streams(plan, after_step);
}

}  // namespace sim
