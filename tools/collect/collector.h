// A running collector: the server stores, and another thread analyses, so that slow analysis never loses a chunk.
#pragma once

#include <atomic>
#include <thread>

#include "collect/live/live.h"
#include "collect/server/server.h"
#include "historian.h"
#include "hook.h"
#include "mailbox.h"
#include "sources/telemetry/telemetry.h"
#include "timesync/uplink/uplink.h"

namespace nccl_skew::collect {

struct CollectorSettings {
  std::string directory;
  Retention retention;
  ServerSettings server;
  MonitorSettings monitor;
  std::vector<wire::Address> peers;
  std::optional<MetricsSettings> metrics;
  std::string on_finding;
  std::string telemetry;
  std::optional<Topology> topology;
  timesync::Policy policy;
  Nanos time_kept = kSecond * 3600 * 24 * 30;
};

struct Event {
  WallTime at;
  std::string text;
};

class Collector {
 public:
  static constexpr std::size_t kMaxWaitingBytes = std::size_t{256} << 20;  // between the two threads

  // Throws Error.
  explicit Collector(const CollectorSettings& settings);
  ~Collector();

  wire::Address address() const { return server_.address(); }
  const MetricsSettings* metrics() const { return metrics_ ? &metrics_->settings() : nullptr; }
  Overview overview() const;
  ServerCounts counts() const { return server_.counts(); }
  // Those since the last call. Waits that long for the first. Throws Error if a thread has failed.
  std::vector<Event> events(Nanos patience);

 private:
  void post(Arrival arrival);
  std::string answer(std::string_view question);
  void rebind(std::uint64_t stream, wire::Move move);
  ServerHooks hooks();
  MonitorSettings connect_monitor(const CollectorSettings& settings);
  void share(Nanos now);
  void analyse();
  void follow_switches();
  health::Evidence evidence() const;
  bool is_alive() const;
  void start(const char* name, std::function<void()> body);

  Mailbox<Event> events_{10'000};
  Mailbox<Arrival> arrivals_{kMaxWaitingBytes};
  const std::function<void(std::string)> log_ = [this](std::string line) {
    events_.post({system_now(), std::move(line)});
  };
  Hook hook_;
  const std::uint64_t number_ = random_number();  // by which it knows itself among its peers
  Lending lending_;
  std::deque<Borrowing> peers_;
  const std::unique_ptr<TelemetryFeed> feed_;
  Store store_;
  timesync::Timekeeper timekeeper_;
  Server server_;
  Historian historian_;
  std::vector<std::string> said_;  // by the monitor, and held until the overview shows it too
  std::atomic<RawTime> analysed_{raw_now()};
  Monitor monitor_;
  mutable std::mutex mutex_;
  Overview overview_;
  std::shared_ptr<const SwitchTelemetry> switches_ = std::make_shared<const SwitchTelemetry>();
  std::string failure_;
  std::optional<MetricsServer> metrics_;
  std::atomic<bool> stopping_{false};
  std::vector<std::jthread> threads_;
};

}  // namespace nccl_skew::collect
