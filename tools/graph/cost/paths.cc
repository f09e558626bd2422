#include "paths.h"

#include <utility>

#include "model/proof.h"

namespace nccl_skew {
namespace {

std::uint64_t key_of(Node::Name name) { return hash_of(std::uint64_t{name.rank} << 32 | name.call, name.segment); }

}  // namespace

struct Paths::Copy {
  Node::Name name;
  std::optional<Node::Name> parent;
  Nanos arrival = 0;
  std::array<NamedCharge, Node::kCauses> charges;
};

std::pair<Node*, bool> Paths::Store::add(Node::Name name) {
  const auto [place, fresh] = index.add(key_of(name));
  if (fresh) nodes.push_back({.name = name, .known = false});
  return {&nodes[place], fresh};
}

Node* Paths::find(Node::Name name, TimedCalls& timed_calls) {
  if (name.segment == segment_ && shard_.has(name.rank)) return &timed_calls.by_rank[name.rank][name.call].node;
  const auto [node, fresh] = others_.add(name);
  if (fresh) missing_.push_back(node);
  return node;
}

void Paths::extend(const Layout& layout, std::span<const Outcome> outcomes, const NetworkState& network, Graph& graph) {
  ++segment_;
  TimedCalls& timed_calls = graph.timed_calls();
  for (const Index rank : shard_.ranks()) {
    std::vector<TimedCall>& own = timed_calls.by_rank[rank];
    const std::vector<KernelNode>& kernels = graph.chain(rank).kernels;
    std::array<Head, 2>& heads = heads_[rank];
    const auto from_finish = [&](const KernelNode& kernel) {
      if (kernel.last_call == kNobody) return heads[1];
      TimedCall& timed = own[kernel.last_call];
      Head head{timed.releaser != nullptr ? timed.releaser->node : &timed.node,
                network.excess_transfers[timed.operation]};
      // Ranks behind a slow link finish last.
      if (head.transfer.amount > 0 && synchronises(kernel.function) && layout.operations()[timed.operation].whole)
        head.transfer.amount += timed.finish - first_finish(outcomes[timed.operation]);
      return head;
    };
    const auto binding = [&](std::size_t index) {
      const KernelNode& kernel = kernels[index];
      if (kernel.queued) return from_finish(kernels[index - kernel.edges.behind]);
      // The work before a hidden kernel goes on from that before it.
      for (std::size_t hops = 0; hops < kReach; ++hops) {
        const Edges edges = kernels[index].edges;
        if (edges.awaited != 0 && kernels[index - edges.awaited].finish >= kernels[index].start)
          return from_finish(kernels[index - edges.awaited]);
        if (edges.base == 0) return Head{};
        index -= edges.base;
        if (kernels[index].call == kNobody) return heads[0];
        if (!kernels[index].queued) return Head{&own[kernels[index].call].node};
      }
      return Head{};
    };
    Lookahead<0, TimedCall> ahead(timed_calls.by_rank, rank);
    prefetch(kernels);
    for (Index index = 0; TimedCall & timed : own) {
      ahead.step();
      if (Releaser* releaser = timed.releaser; releaser != nullptr && releaser->node == nullptr)
        releaser->node = find({segment_, releaser->rank, releaser->call}, timed_calls);
      timed.node.name = {segment_, rank, index};
      const Head head = timed.kernel == kNobody               ? Head{}
                        : kernels[timed.kernel].call == index ? binding(timed.kernel)
                                                              : Head{&own[kernels[timed.kernel].call].node};
      timed.node.parent = head.node;
      timed.node.charge(Node::kTransfer, head.transfer);
      ++index;
    }
    if (!kernels.empty() && kernels.back().call != kNobody)
      heads = {Head{&own[kernels.back().call].node}, from_finish(kernels.back())};
  }
  fetch(timed_calls);
}

// Each path, as far back as it is known here and has not been sent before.
std::vector<Paths::Copy> Paths::copy_paths(const std::vector<Node::Name>& names, TimedCalls& timed_calls,
                                           KeyIndex& sent) {
  std::vector<Copy> copies;
  for (const Node::Name name : names) {
    for (const Node* node = find(name, timed_calls);
         node != nullptr && node->known && sent.add(key_of(node->name)).second; node = node->parent) {
      Copy& copy = copies.emplace_back(Copy{node->name, std::nullopt, node->arrival});
      if (node->parent != nullptr) copy.parent = node->parent->name;
      for (int cause = 0; cause < Node::kCauses; ++cause)
        copy.charges[cause] = accounts_.name({node->accounts[cause], node->amounts[cause]});
    }
  }
  return copies;
}

// Every round reaches at least one arrival further back.
void Paths::fetch(TimedCalls& timed_calls) {
  Workers& workers = shard_.workers();
  std::vector<KeyIndex> sent(workers.size());
  for (int round = 0; round <= kMaxSteps; ++round) {
    std::erase_if(missing_, [](const Node* node) { return node->known; });
    if (!workers.any(!missing_.empty())) return;
    std::vector<std::vector<Node::Name>> requests(workers.size());
    for (const Node* node : std::exchange(missing_, {}))
      requests[shard_.home_of(node->name.rank)].push_back(node->name);
    requests = workers.exchange(std::move(requests));
    std::vector<std::vector<Copy>> replies;
    for (std::size_t member = 0; member < workers.size(); ++member)
      replies.push_back(copy_paths(requests[member], timed_calls, sent[member]));
    for (const Copy& copy : workers.route(std::move(replies))) {
      Node& node = *find(copy.name, timed_calls);
      if (std::exchange(node.known, true)) continue;
      node.parent = copy.parent ? find(*copy.parent, timed_calls) : nullptr;
      node.arrival = copy.arrival;
      for (int cause = 0; cause < Node::kCauses; ++cause) node.charge(cause, accounts_.adopt(copy.charges[cause]));
    }
  }
  missing_.clear();
}

void Paths::renumber(const Accounts::Renumber& number) {
  for (auto& heads : heads_) {
    for (Head& head : heads) head.transfer.account = number(head.transfer.account);
  }
  for (Node& node : others_.nodes) {
    for (int cause = 0; cause < Node::kCauses; ++cause) {
      if (node.amounts[cause] > 0) node.accounts[cause] = number(node.accounts[cause]);
    }
  }
}

void Paths::keep() {
  Store kept;
  const auto keep_path = [&](Node** link) {
    for (const Node* node = std::exchange(*link, nullptr);
         node != nullptr && node->known && node->name.segment == segment_; node = node->parent) {
      const auto [copy, fresh] = kept.add(node->name);
      *link = copy;
      if (!fresh) break;
      *copy = *node;
      *(link = &copy->parent) = nullptr;
    }
  };
  for (auto& heads : heads_) {
    for (Head& head : heads) keep_path(&head.node);
  }
  others_ = std::move(kept);
}

}  // namespace nccl_skew
