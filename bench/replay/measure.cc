#include "replay/measure.h"

#include <fmt/core.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <list>
#include <thread>

#include "nccl_skew/file.h"
#include "nccl_skew/trace/chunk.h"
#include "nccl_skew/trace/codec.h"
#include "sim/scratch.h"

namespace nccl_skew::bench {
namespace {

namespace fs = std::filesystem;

constexpr Nanos kGpuEpoch = 1'800'000'000 * kSecond;

// `field` is VmRSS, or VmHWM for the peak.
double resident_mib(const std::string& field) {
  const std::string status = read_small_file("/proc/self/status");
  return std::stod(status.substr(status.find(field) + field.size() + 1)) / 1024;
}

// A thread that has fallen behind goes on from now, so that the load is never above the stated rate for long.
class Pace {
 public:
  explicit Pace(Nanos period) : period_(period), due_(read_clock(CLOCK_MONOTONIC)) {}
  void wait() {
    due_ = std::max(due_ + period_, read_clock(CLOCK_MONOTONIC) - 4 * period_);
    const timespec due{due_ / kSecond, due_ % kSecond};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, nullptr);
  }

 private:
  Nanos period_;
  Nanos due_;
};

// Not std::binary_semaphore, which spins and yields before it sleeps.
class Turn {
 public:
  Turn() { sem_init(&semaphore_, 0, 0); }
  void give() { sem_post(&semaphore_); }
  void take() {
    while (sem_wait(&semaphore_) != 0) {
    }
  }

 private:
  sem_t semaphore_{};
};

// One GPU's two threads. Both plugins get every burst, and take turns at going first.
class Gpu {
 public:
  struct Spent {
    std::array<Nanos, 2> in_callbacks{};  // the empty plugin's, and the other's
    Nanos in_all = 0;
  };

  Gpu(const Plugin& empty, const Plugin& plugin, int* mask, Shape shape, std::uint64_t id, int burst)
      : replays_{Replay(empty, &empty_mask_, shape, id, burst), Replay(plugin, mask, shape, id, burst)},
        events_(abi::with_ancestors(static_cast<unsigned>(*mask))),
        burst_(burst) {}

  void start(int bursts, Nanos period) {
    threads_[0] = std::jthread([=, this] {
      Pace pace(period);
      for (int i = 0; i < bursts; ++i) {
        pace.wait();
        for (Replay& replay : replays_) replay.prepare(kGpuEpoch + raw_now().ns, period / burst_);
        call(&Replay::launch, i, spent_[0]);
        launched_.give();
        progressed_.take();
      }
      spent_[0].in_all = thread_cpu();
    });
    threads_[1] = std::jthread([=, this] {
      for (int i = 0; i < bursts; ++i) {
        launched_.take();
        call(&Replay::progress, i, spent_[1]);
        progressed_.give();
      }
      spent_[1].in_all = thread_cpu();
    });
  }

  const std::array<Spent, 2>& join() {
    for (std::jthread& thread : threads_) thread.join();
    return spent_;
  }

 private:
  void call(void (Replay::*part)(std::uint64_t), int turn, Spent& spent) {
    for (const int which : {turn % 2, 1 - turn % 2}) {
      const Nanos before = thread_cpu();
      const Nanos start = thread_cpu();
      (replays_[which].*part)(events_);
      spent.in_callbacks[which] += thread_cpu() - start - (start - before);  // less the cost of asking
    }
  }

  int empty_mask_ = 0;
  std::array<Replay, 2> replays_;
  std::uint64_t events_;
  int burst_;
  Turn launched_;
  Turn progressed_;
  std::array<Spent, 2> spent_;
  std::array<std::jthread, 2> threads_;
};

struct Written {
  double bytes = 0;
  double records = 0;
  double steps = 0;
  trace::Heartbeat last;
};

void count_trace(const fs::path& path, std::size_t channels, Written& written) {
  std::ifstream file(path);
  for (std::string chunk(trace::kHeaderBytes, 0); file.read(chunk.data(), trace::kHeaderBytes);) {
    const std::uint32_t stored = trace::parse_header(chunk).stored_bytes;
    chunk.resize(trace::kHeaderBytes + stored);
    if (!file.read(&chunk[trace::kHeaderBytes], stored)) return;
    trace::decode_chunk(chunk, [&](trace::Record& record) {
      if (const auto* op = std::get_if<trace::Operation>(&record)) {
        const auto stopped = std::ranges::count_if(op->channels, [](const auto& span) { return bool(span.stop); });
        written.records += op->flags == 0 && std::cmp_equal(stopped, channels) ? 1 : 0;
      } else if (const auto* transfer = std::get_if<trace::Transfer>(&record)) {
        written.steps += static_cast<double>(transfer->steps.size());
      } else if (const auto* heartbeat = std::get_if<trace::Heartbeat>(&record)) {
        if (heartbeat->at > written.last.at) written.last = *heartbeat;
      }
    });
  }
}

Written count_files(std::size_t channels) {
  Written written;
  for (const auto& entry : fs::recursive_directory_iterator(".")) {
    if (!entry.is_regular_file() || entry.path().filename() == "log") continue;
    written.bytes += static_cast<double>(entry.file_size());
    if (entry.path().extension() == ".skew") {
      count_trace(entry.path(), channels, written);
    } else {
      std::ifstream file(entry.path());
      written.records += static_cast<double>(std::count(std::istreambuf_iterator(file), {}, '\n'));
    }
  }
  return written;
}

void in_a_process(const std::function<void()>& body) {
  const sim::Scratch scratch;
  const fs::path log = scratch.path() / "log";
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    int status = 0;
    try {
      fs::current_path(scratch.path());
      unsetenv("NCCL_SKEW_DIR");
      setenv("NCCL_SKEW_BUDGET", "off", 1);  // the figures are for a collective that is stamped
      if (std::freopen(log.c_str(), "w", stderr) == nullptr) throw std::runtime_error("cannot make a log");
      body();
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}\n", error.what());
      status = 1;
    }
    std::fflush(nullptr);
    _exit(status);
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (status != 0) throw std::runtime_error("a measurement failed:\n" + read_small_file(log));
}

Cost measure_here(const std::string& path, const Load& load, double seconds) {
  if (load.level != nullptr) setenv("NCCL_SKEW_LEVEL", load.level, 1);
  const Plugin& empty = load_plugin(EMPTY_LIBRARY);
  const double mib_before = resident_mib("VmRSS");
  const Plugin& plugin = load_plugin(path);
  const int burst = std::clamp(load.rate / 1000, 1, 20);
  const Nanos period = kSecond * burst * load.gpus / load.rate;
  const int bursts = std::max(static_cast<int>(seconds * kSecond / static_cast<double>(period)), 1);
  int mask = 0;
  std::list<Gpu> gpus;
  for (int i = 0; i < load.gpus; ++i) gpus.emplace_back(empty, plugin, &mask, load.shape, 0x5eed + i, burst);

  const auto other_threads = [] { return read_clock(CLOCK_PROCESS_CPUTIME_ID) - thread_cpu(); };
  usleep(300'000);  // for the plugin's threads to start
  const RawTime begin = raw_now();
  Nanos background = -other_threads();
  std::array<Nanos, 2> in_callbacks{};
  for (Gpu& gpu : gpus) gpu.start(bursts, period);
  for (Gpu& gpu : gpus) {
    for (const Gpu::Spent& spent : gpu.join()) {
      for (const int which : {0, 1}) in_callbacks[which] += spent.in_callbacks[which];
      background -= spent.in_all;
    }
  }
  Cost cost{.seconds = static_cast<double>(raw_now() - begin) / kSecond};
  usleep(100'000);  // for a plugin that would drop at finalize what it has not yet written
  gpus.clear();
  background += other_threads();

  const double collectives = 1.0 * bursts * burst * load.gpus;
  std::string_view(plugin.name).copy(cost.name.data(), cost.name.size() - 1);
  cost.peak_mib = resident_mib("VmHWM") - mib_before;
  cost.callbacks = Replay::callbacks(load.shape, abi::with_ancestors(static_cast<unsigned>(mask)));
  cost.empty_ns = static_cast<double>(in_callbacks[0]) / collectives;
  cost.above_empty_ns = static_cast<double>(in_callbacks[1] - in_callbacks[0]) / collectives;
  cost.background_ns = static_cast<double>(background) / collectives;
  const Written written = count_files(load.shape.channels);
  cost.bytes = written.bytes / collectives;
  cost.recorded = written.records / collectives;
  cost.steps = written.steps / collectives;
  return cost;
}

void report_idle() {
  constexpr int kSeconds = 5;
  sleep(1);
  rusage before{};
  rusage after{};
  getrusage(RUSAGE_SELF, &before);
  const Nanos cpu = read_clock(CLOCK_PROCESS_CPUTIME_ID);
  sleep(kSeconds);
  getrusage(RUSAGE_SELF, &after);
  fmt::print("\nIdle with a communicator open: {:.3f}% of a core, {:.0f} wake-ups a second.\n",
             100.0 * static_cast<double>(read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu) / kSecond / kSeconds,
             static_cast<double>(after.ru_nvcsw - before.ru_nvcsw) / kSeconds);
}

void soak_here(const std::string& path, std::uint64_t collectives, std::uint64_t communicators, int rate) {
  constexpr int kBurst = 100;
  const Shape shape;
  const double mib_before = resident_mib("VmRSS");
  const Plugin& plugin = load_plugin(path);
  int mask = 0;
  {
    const Replay world(plugin, &mask, shape, 1, kBurst);
    const std::uint64_t events = abi::with_ancestors(static_cast<unsigned>(mask));
    const std::uint64_t bursts = std::max<std::uint64_t>(collectives / communicators / kBurst, 1);
    Pace pace(kSecond * kBurst / rate);
    fmt::print("| Collectives | Communicators | Resident, MiB | Peak, MiB |\n|---:|---:|---:|---:|\n");
    for (std::uint64_t made = 1; made <= communicators; ++made) {
      Replay replay(plugin, &mask, shape, 1 + made, kBurst);
      std::jthread([&] {  // NCCL starts threads for each communicator
        for (std::uint64_t i = 0; i < bursts; ++i) {
          pace.wait();
          replay.prepare(kGpuEpoch + raw_now().ns, kSecond / rate);
          replay.launch(events);
          replay.progress(events);
        }
      })
          .join();
      if (made % std::max<std::uint64_t>(communicators / 10, 1) != 0) continue;
      fmt::print("| {} | {} | {:.1f} | {:.1f} |\n", made * bursts * kBurst, made, resident_mib("VmRSS") - mib_before,
                 resident_mib("VmHWM") - mib_before);
      std::fflush(stdout);
    }
    report_idle();
  }
  if (const trace::Heartbeat last = count_files(shape.channels).last; last.at) {
    fmt::print("The trace counts {} operations, {} of them dropped, and {} dropped events.\n", last.operations,
               last.dropped_operations, last.dropped_events);
  }
}

}  // namespace

Cost measure(const std::string& plugin, const Load& load, double seconds) {
  static void* const shared = mmap(nullptr, sizeof(Cost), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::bad_alloc();
  in_a_process([&] { new (shared) Cost(measure_here(plugin, load, seconds)); });
  return *static_cast<Cost*>(shared);
}

void soak(const std::string& plugin, std::uint64_t collectives, std::uint64_t communicators, int rate) {
  in_a_process([&] { soak_here(plugin, collectives, communicators, rate); });
}

}  // namespace nccl_skew::bench
