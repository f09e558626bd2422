#include <map>

#include "meter.h"

namespace nccl_skew {

namespace {

class ConnectionMeter : public Meter {
 public:
  explicit ConnectionMeter(const Job& job) : job_(job) {}

  void take(const Telemetry& item) override {
    const auto* connection = std::get_if<trace::Connection>(&item.record);
    if (connection == nullptr) return;
    owners_[{connection->address, connection->port}] = item.process;
    if (connection->sends) senders_.emplace(item.process, *connection);
  }

  void read(Measurements& measured) const override {
    constexpr std::size_t kMostListed = 16;
    std::multimap<std::pair<Index, Index>, const trace::Connection*> between;
    for (const auto& [process, connection] : senders_) {
      if (const auto owner = owners_.find({connection.peer_address, connection.peer_port}); owner != owners_.end())
        between.emplace(std::pair(process, owner->second), &connection);
    }
    for (LinkRow& row : measured.report.links) {
      auto [at, end] = between.equal_range({job_.ranks[row.link.from].process, job_.ranks[row.link.to].process});
      for (; at != end && row.connections.size() < kMostListed; ++at) {
        if (row.from_port == 0 || row.from_port == at->second->port) row.connections.push_back(*at->second);
      }
    }
  }

 private:
  const Job& job_;
  std::map<std::pair<std::string, std::uint32_t>, Index> owners_;  // processes, by address and port
  std::multimap<Index, trace::Connection> senders_;                // by process
};

}  // namespace

std::unique_ptr<Meter> make_connection_meter(const Job& job) { return std::make_unique<ConnectionMeter>(job); }

}  // namespace nccl_skew
