#include "sim/shapes.h"

#include <algorithm>
#include <utility>

namespace sim {

using nccl_skew::Function;

class Shapes::Writer {
 public:
  Writer(const Shapes& shapes, int rank, int step)
      : shapes_(shapes), plan_(shapes.plan_), layers_(plan_.model.layers), rank_(rank), step_(step) {}

  std::vector<Instruction> write() {
    switch (plan_.shape) {
      case Shape::kDdp:
        ddp();
        break;
      case Shape::kPipeline:
        one_forward_one_backward();
        break;
      case Shape::kExperts:
        experts();
        break;
      case Shape::kServing:
        serve();
        return std::move(out_);
      default:
        sharded();
    }
    out_.push_back({.length = 0.3 * plan_.piece, .by_batch = false});  // the optimiser
    if (plan_.model.reads_loss) {
      collective(shapes_.world_, Function::kAllReduce, 8);
      out_.push_back({Instruction::kSynchronise});
    }
    return std::move(out_);
  }

 private:
  enum Stream { kGather = 2, kReduce, kBetweenHosts, kPipeline };

  void compute(double pieces) { out_.push_back({.length = pieces * plan_.piece}); }
  void wait(int instruction) { out_.push_back({.type = Instruction::kWait, .follows = instruction}); }
  int collective(const std::vector<int>& groups, Function function, std::uint64_t bytes, int stream = kComputeStream,
                 int follows = -1) {
    if (groups[rank_] >= 0)
      out_.push_back({.type = Instruction::kCollective,
                      .group = groups[rank_],
                      .function = function,
                      .bytes = bytes,
                      .stream = stream,
                      .follows = follows});
    return groups[rank_] >= 0 ? static_cast<int>(out_.size()) - 1 : -1;
  }
  // About what the group moves in the model's share of so many pieces' time.
  std::uint64_t bytes_for(const std::vector<int>& groups, double pieces) const {
    if (groups[rank_] < 0) return 0;
    const std::vector<int>& ranks = shapes_.groups_[groups[rank_]].ranks;
    const bool one_host = plan_.host_of(ranks.front()) == plan_.host_of(ranks.back());
    const double rate = one_host ? kChannels * kNvlinkBytesPerNs : 1.3 * kNetworkBytesPerNs;
    return static_cast<std::uint64_t>(pieces * plan_.piece * plan_.model.transfer * rate) / 1024 * 1024;
  }
  int position_in(const std::vector<int>& groups) const {
    const std::vector<int>& ranks = shapes_.groups_[groups[rank_]].ranks;
    return static_cast<int>(std::ranges::find(ranks, rank_) - ranks.begin());
  }

  void ddp() {
    for (int layer = 0; layer < layers_; ++layer) compute(1);
    int bucket = -1;
    for (int layer = 0; layer < layers_; ++layer) {
      compute(2);
      bucket = collective(shapes_.world_, Function::kAllReduce, bytes_for(shapes_.world_, 2), kReduce);
    }
    wait(bucket);
  }

  void sharded() {
    const bool hybrid = plan_.shape == Shape::kHsdp;
    const std::vector<int>& shards = hybrid ? shapes_.tensor_ : shapes_.world_;
    const std::uint64_t bytes = bytes_for(shards, hybrid ? 0.5 : 1);
    int reduced = -1;
    for (const bool backward : {false, true}) {
      int gathered = collective(shards, Function::kAllGather, bytes, kGather);
      for (int layer = 0; layer < layers_; ++layer) {
        const int next = layer + 1 < layers_ ? collective(shards, Function::kAllGather, bytes, kGather) : -1;
        wait(std::exchange(gathered, next));
        compute(backward ? 2 : 1);
        if (!backward) continue;
        reduced = collective(shards, Function::kReduceScatter, bytes, kReduce);
        if (hybrid)
          reduced =
              collective(shapes_.data_, Function::kAllReduce, bytes_for(shapes_.data_, 2), kBetweenHosts, reduced);
      }
    }
    wait(reduced);
  }

  // A peer of -1 is none.
  void exchange(int to, int from) {
    Instruction kernel{.type = Instruction::kExchange, .group = shapes_.pipeline_[rank_], .stream = kPipeline};
    const auto bytes = static_cast<std::uint64_t>(0.2 * plan_.piece * plan_.model.transfer * kNetworkBytesPerNs);
    if (to >= 0 && to < plan_.pipeline) kernel.messages.push_back({Function::kSend, to, bytes});
    if (from >= 0 && from < plan_.pipeline) kernel.messages.push_back({Function::kRecv, from, bytes});
    if (kernel.messages.empty()) return;
    out_.push_back(std::move(kernel));
    wait(static_cast<int>(out_.size()) - 1);
  }

  void one_forward_one_backward() {
    const int stage = position_in(shapes_.pipeline_);
    const auto pass = [&](double pieces) {
      for (int layer = 0; layer < 2; ++layer) {
        compute(pieces);
        collective(shapes_.tensor_, Function::kAllReduce, bytes_for(shapes_.tensor_, 0.2));
      }
    };
    const int warm_up = std::min(plan_.pipeline - 1 - stage, plan_.microbatches);
    const int steady = plan_.microbatches - warm_up;
    for (int i = 0; i < warm_up; ++i) {
      exchange(-1, stage - 1);
      pass(1);
      exchange(stage + 1, -1);
    }
    if (steady > 0) exchange(-1, stage - 1);
    for (int i = 0; i < steady; ++i) {
      pass(1);
      exchange(stage + 1, stage + 1);
      pass(2);
      exchange(stage - 1, i + 1 < steady ? stage - 1 : -1);
    }
    for (int i = 0; i < warm_up; ++i) {
      exchange(-1, stage + 1);
      pass(2);
      exchange(stage - 1, -1);
    }
    wait(collective(shapes_.data_, Function::kAllReduce, bytes_for(shapes_.data_, 4), kReduce));
  }

  // Each pair of ranks has another number of tokens every time.
  void all_to_all(int layer) {
    Instruction kernel{
        .type = Instruction::kExchange, .group = shapes_.tensor_[rank_], .function = Function::kAllToAll};
    const int size = static_cast<int>(shapes_.groups_[kernel.group].ranks.size());
    const int me = position_in(shapes_.tensor_);
    const auto between = [&](int from, int to) {
      const std::uint64_t mixed =
          (((plan_.seed * 31 + step_) * 131 + layer) * 257 + from * 16 + to) * 0x9e3779b97f4a7c15;
      const double share = 0.8 + 0.4 * static_cast<double>(mixed >> 40) * 0x1p-24;
      return static_cast<std::uint64_t>(share * 0.3 * plan_.piece * plan_.model.transfer * kNetworkBytesPerNs);
    };
    for (int round = 1; round < size; ++round) {
      const int to = (me + round) % size;
      const int from = (me + size - round) % size;
      kernel.messages.push_back({Function::kSend, to, between(me, to)});
      kernel.messages.push_back({Function::kRecv, from, between(from, me)});
    }
    out_.push_back(std::move(kernel));
  }

  void experts() {
    int bucket = -1;
    for (int layer = 0; layer < 2 * layers_; ++layer) {
      const bool backward = layer >= layers_;
      compute(backward ? 1.2 : 0.6);
      all_to_all(layer);
      compute(backward ? 0.8 : 0.4);
      all_to_all(layer);
      if (backward) bucket = collective(shapes_.world_, Function::kAllReduce, bytes_for(shapes_.world_, 2), kReduce);
    }
    wait(bucket);
  }

  // The host samples a token before it replays the graph.
  void serve() {
    for (int layer = 0; layer < layers_; ++layer) {
      for (const double pieces : {0.4, 0.6}) {
        compute(pieces);
        collective(shapes_.world_, Function::kAllReduce, bytes_for(shapes_.world_, 0.2));
      }
    }
    compute(0.5);
    out_.push_back({Instruction::kSynchronise});
  }

  const Shapes& shapes_;
  const Plan& plan_;
  int layers_;
  int rank_;
  int step_;
  std::vector<Instruction> out_;
};

Shapes::Shapes(const Plan& plan, std::vector<Group>& groups) : plan_(plan), groups_(groups) {
  Noise noise(plan.seed ^ 0x1d);
  const auto make = [&](auto key) {
    std::map<int, std::vector<int>> members;
    for (int rank = 0; rank < plan.ranks(); ++rank) members[key(rank)].push_back(rank);
    std::vector<int> own(plan.ranks(), -1);
    for (auto& [unused, ranks] : members) {
      if (ranks.size() < 2) continue;
      for (const int rank : ranks) own[rank] = static_cast<int>(groups.size());
      groups.push_back({noise.bits(), std::move(ranks)});
    }
    return own;
  };
  const int per_stage = plan.tensor * plan.data;
  world_ = make([](int) { return 0; });
  // HSDP's shards and the experts take the tensor groups' place.
  if (plan.shape == Shape::kHsdp || plan.shape == Shape::kPipeline || plan.shape == Shape::kExperts)
    tensor_ = make([&](int rank) { return rank / plan.tensor; });
  if (plan.shape == Shape::kHsdp || plan.shape == Shape::kPipeline)
    data_ = make([&](int rank) { return rank / per_stage * plan.tensor + rank % plan.tensor; });
  if (plan.shape == Shape::kPipeline) pipeline_ = make([&](int rank) { return rank % per_stage; });
}

std::vector<Instruction> Shapes::step(int rank, int step) const { return Writer(*this, rank, step).write(); }

int Shapes::replica_of(int rank) const {
  return plan_.shape == Shape::kServing ? 0 : plan_.shape == Shape::kPipeline ? rank / plan_.tensor % plan_.data : rank;
}

}  // namespace sim
