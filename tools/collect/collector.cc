#include "collector.h"

#include <pthread.h>

#include <utility>

#include "outputs/metrics/metrics.h"
#include "text/host_list.h"
#include "timesync/faults/faults.h"
#include "util/error.h"

namespace nccl_skew::collect {

Collector::Collector(const CollectorSettings& settings)
    : hook_(settings.on_finding, log_),
      lending_(number_),
      feed_(settings.telemetry.empty()
                ? nullptr
                : TelemetryFeed::follow(settings.telemetry, settings.monitor.live.window + Monitor::kMaxLag)),
      store_(settings.directory, settings.retention),
      timekeeper_(settings.directory, settings.policy, settings.time_kept, log_),
      server_(settings.server, store_, hooks()),
      historian_(settings.directory, log_),
      monitor_(connect_monitor(settings), [this](std::string line) { said_.push_back(std::move(line)); }),
      overview_(monitor_.overview()) {
  if (settings.metrics) {
    metrics_.emplace(
        *settings.metrics, [this] { return metrics_page(overview(), health::judge(evidence(), {}), counts()); },
        [this] { return is_alive(); });
    start("metrics", [this] { metrics_->run(); });
  }
  const Borrower self{number_, host_name() + ":" + std::to_string(address().port)};
  for (const wire::Address& peer : settings.peers) {
    peers_.emplace_back(
        peer, settings.server.key, self, peers_.size() + 1, [this](Arrival arrival) { post(std::move(arrival)); },
        log_);
  }
  for (Borrowing& peer : peers_) start("peer", [this, &peer] { peer.run(stopping_); });
  start("sockets", [this] { server_.run(); });
  start("analyse", [this] { analyse(); });
  start("history", [this] { historian_.run(stopping_); });
  if (!settings.on_finding.empty()) start("hook", [this] { hook_.run(stopping_); });
  if (feed_) start("switches", [this] { follow_switches(); });
}

Collector::~Collector() {
  stopping_ = true;
  server_.stop();
  if (metrics_) metrics_->stop();
}

void Collector::start(const char* name, std::function<void()> body) {
  threads_.emplace_back([this, name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    try {
      body();
    } catch (const std::exception& error) {
      const std::lock_guard lock(mutex_);
      failure_ = error.what();
    }
  });
}

MonitorSettings Collector::connect_monitor(const CollectorSettings& settings) {
  MonitorSettings monitor = settings.monitor;
  monitor.began = [this](const std::string& job, const Report& report, const Finding& finding) {
    hook_.post(job, report, finding);
  };
  monitor.rebind = [this](std::uint64_t stream, wire::Move move) { rebind(stream, move); };
  monitor.lend = [this](std::uint64_t loan, const Arrival& arrival) { lending_.post(loan, arrival); };
  FabricSources fabric{settings.topology.value_or(Topology{}), true};
  if (feed_) {
    fabric.telemetry = [this](WallTime, WallTime) {
      const std::lock_guard lock(mutex_);
      return switches_;
    };
  }
  if (feed_ || settings.topology)
    monitor.live.options.fabric = std::make_shared<const FabricSources>(std::move(fabric));
  return monitor;
}

// It takes at most a tenth of the time.
void Collector::follow_switches() {
  std::string problem;
  for (RawTime due; !stopping_; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    const RawTime began = raw_now();
    if (began < due) continue;
    try {
      auto latest = feed_->poll();
      if (!std::exchange(problem, {}).empty()) log_("the switches' telemetry is read again");
      const std::lock_guard lock(mutex_);
      switches_.swap(latest);
    } catch (const Error& error) {
      if (std::exchange(problem, error.what()).empty()) log_("no switch port can be named: " + problem);
    }
    due = raw_now() + std::clamp(9 * (raw_now() - began), kSecond / 2, 30 * kSecond);
  }
}

void Collector::post(Arrival arrival) {
  const bool essential =
      arrival.kind != Arrival::kChunk || trace::parse_header(arrival.chunk).section == trace::Section::kIdentity;
  const std::size_t weight = essential ? 0 : arrival.chunk.size() + sizeof(Arrival);
  const Arrival missed{Arrival::kMissed, arrival.stream, {}, arrival.lender};
  if (!arrivals_.post(std::move(arrival), weight)) arrivals_.post(missed, 0);
}

std::string Collector::answer(std::string_view question) {
  if (question.starts_with(timesync::kRecordQuestion)) return timekeeper_.answer(question);
  if (question.starts_with(kPeerQuestion)) {
    if (peers_.empty()) throw wire::WireError("it asks to share jobs, and this collector has no --peers");
    return lending_.answer(question, read_clock(CLOCK_MONOTONIC));
  }
  if (question != health::kEncoding) throw wire::WireError("its question is from another version");
  return health::encode(evidence());
}

ServerHooks Collector::hooks() {
  return {.chunk =
              [this](std::uint64_t stream, std::string chunk) {
                post({Arrival::kChunk, stream, std::move(chunk)});
              },
          .closed =
              [this](std::uint64_t stream) {
                post({Arrival::kClosed, stream});
                historian_.stream_closed();
              },
          .answer = [this](std::string_view question) { return answer(question); },
          .log = log_};
}

void Collector::rebind(std::uint64_t stream, wire::Move move) {
  const std::uint64_t lender = monitor_.feeds().lender_of(stream);
  lender == 0 ? server_.send(stream, move) : peers_[lender - 1].send({stream, move});
}

// Between two of the monitor's steps.
void Collector::share(Nanos now) {
  Feeds& feeds = monitor_.feeds();
  const std::map<std::uint64_t, Request> requests = lending_.take_requests(now);
  feeds.lend(requests, now);
  for (const auto& [loan, request] : requests) {
    for (const auto& [stream, move] : request.moves) {
      if (feeds.borrower_of(stream) == loan) server_.send(stream, move);
    }
  }
  for (Borrowing& peer : peers_) peer.claim(feeds.claims());
}

health::Evidence Collector::evidence() const {
  health::Evidence all = overview().health(historian_.evidence());
  timekeeper_.inspect([&](const timesync::Attestor& attestor) { add_time_faults(attestor, system_now(), all); });
  return all;
}

bool Collector::is_alive() const {
  constexpr Nanos kLongestStep = 60 * kSecond;
  const std::lock_guard lock(mutex_);
  return failure_.empty() && raw_now() - analysed_.load() < kLongestStep;
}

void Collector::analyse() {
  for (; !stopping_; analysed_ = raw_now()) {
    std::vector<Arrival> arrivals = arrivals_.take();
    const Nanos now = read_clock(CLOCK_MONOTONIC);
    for (Arrival& arrival : arrivals) monitor_.feeds().take(std::move(arrival), now);
    const bool more = monitor_.step(now);
    if (!peers_.empty()) share(now);
    Overview latest = monitor_.overview();
    {
      const std::lock_guard lock(mutex_);
      std::swap(overview_, latest);
    }
    for (std::string& line : std::exchange(said_, {})) log_(std::move(line));
    if (!more) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

Overview Collector::overview() const {
  const std::lock_guard lock(mutex_);
  return overview_;
}

std::vector<Event> Collector::events(Nanos patience) {
  std::vector<Event> found = events_.take(patience);
  const std::lock_guard lock(mutex_);
  if (found.empty() && !failure_.empty()) throw Error("the collector failed: " + failure_);
  return found;
}

}  // namespace nccl_skew::collect
