// Joins the two ends of each connection, and gives each link those between its two processes.
#include <map>

#include "meter.h"

namespace nccl_skew {

namespace {

constexpr std::size_t kMostListed = 16;  // of each kind, for one link

class ConnectionMeter : public Meter {
 public:
  explicit ConnectionMeter(const Job& job) : job_(job) {}

  void take(const Telemetry& item) override {
    if (const auto* pair = std::get_if<trace::QueuePair>(&item.record)) {
      const bool fresh =
          queue_pairs_[item.process].try_emplace({pair->number, pair->peer_number, pair->device}, *pair).second;
      ends_[{pair->number, pair->peer_number}] += fresh ? 1 : 0;
    } else if (const auto* connection = std::get_if<trace::Connection>(&item.record)) {
      owners_[{connection->address, connection->port}] = item.process;
      if (connection->sends) senders_.emplace(item.process, *connection);
    }
  }

  void read(Measurements& measured) const override {
    std::multimap<std::pair<Index, Index>, const trace::Connection*> between;
    for (const auto& [process, connection] : senders_) {
      if (const auto owner = owners_.find({connection.peer_address, connection.peer_port}); owner != owners_.end())
        between.emplace(std::pair(process, owner->second), &connection);
    }
    for (LinkRow& row : measured.report.links) {
      const Index from = job_.ranks[row.link.from].process;
      const Index to = job_.ranks[row.link.to].process;
      auto [at, end] = between.equal_range({from, to});
      for (; at != end && row.connections.size() < kMostListed; ++at) {
        if (row.from_port == 0 || row.from_port == at->second->port) row.connections.push_back(*at->second);
      }
      if (queue_pairs_.contains(from) && queue_pairs_.contains(to))
        row.queue_pairs = join(queue_pairs_.at(from), queue_pairs_.at(to));
    }
  }

 private:
  // One process's, by number, peer's number and device.
  using QueuePairs = std::map<std::tuple<std::uint32_t, std::uint32_t, std::string>, trace::QueuePair>;

  // Each device counts from about the same number, so two ends may name each other by chance.
  std::vector<RdmaConnection> join(const QueuePairs& senders, const QueuePairs& receivers) const {
    std::vector<RdmaConnection> joined;
    for (const auto& [key, from] : senders) {
      for (auto at = receivers.lower_bound({from.peer_number, from.number, ""}); at != receivers.end(); ++at) {
        const trace::QueuePair& to = at->second;
        if (to.number != from.peer_number || to.peer_number != from.number || joined.size() == kMostListed) break;
        joined.push_back({from, to, ends_.at({from.number, to.number}) > 1 || ends_.at({to.number, from.number}) > 1});
      }
    }
    return joined;
  }

  const Job& job_;
  std::map<std::pair<std::string, std::uint32_t>, Index> owners_;  // processes, by address and port
  std::multimap<Index, trace::Connection> senders_;                // by process
  std::map<Index, QueuePairs> queue_pairs_;                        // by process
  std::map<std::pair<std::uint32_t, std::uint32_t>, int> ends_;    // how many have each number and peer's number
};

}  // namespace

std::unique_ptr<Meter> make_connection_meter(const Job& job) { return std::make_unique<ConnectionMeter>(job); }

}  // namespace nccl_skew
