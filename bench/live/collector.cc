// bench-collector [RANKS [SECONDS]] streams a made-up job in real time to a real `nccl-skew collect`, with a key.
// The window is 10 s, so that it turns over many times. It exits with 1 if the load falls 2 s behind, if anything is
// lost, if the late rank is not named, or if memory is not flat.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "collect/chunks.h"
#include "load.h"
#include "nccl_skew/trace/codec.h"
#include "sim/scratch.h"

namespace {

using namespace nccl_skew;
namespace fs = std::filesystem;

double seconds(Nanos time) { return static_cast<double>(time) / 1e9; }

class Collector {
 public:
  explicit Collector(const fs::path& folder) : log_(folder / "collector.log") {
    const fs::path tool = fs::read_symlink("/proc/self/exe").replace_filename("nccl-skew");
    pid_ = fork();
    if (pid_ == 0) {
      if (std::freopen(log_.c_str(), "w", stdout) != nullptr)
        execl(tool.c_str(), "nccl-skew", "collect", "--listen", "127.0.0.1:0", "--dir", folder.c_str(), "--window",
              "10s", nullptr);
      _exit(127);
    }
  }
  ~Collector() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  std::string log() const { return read_small_file(log_); }
  // The word that follows these in its log, once they are there.
  std::string await(const std::string& words) const {
    for (int tries = 0; tries < 1200; ++tries, std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
      const std::string text = log();
      const std::size_t at = text.find(words) + words.size();
      if (text.find(words) != std::string::npos) return text.substr(at, text.find(' ', at) - at);
    }
    throw std::runtime_error("the collector did not say \"" + words + "\":\n" + log());
  }

  double megabytes() const {
    const std::string status = read_small_file("/proc/" + std::to_string(pid_) + "/status");
    return std::stod(status.substr(status.find("VmRSS:") + 6)) / 1024;
  }
  double cpu_seconds() const {
    clockid_t clock{};
    clock_getcpuclockid(pid_, &clock);
    return seconds(read_clock(clock));
  }

 private:
  fs::path log_;
  pid_t pid_ = 0;
};

std::uint64_t stored_operations(const fs::path& folder) {
  std::uint64_t count = 0;
  for (const fs::path& path : live::traces_under(folder)) {
    for (const std::string& chunk : live::chunks_in(path)) {
      trace::decode_chunk(
          chunk, [&](const trace::Record& r) { count += std::holds_alternative<trace::Operation>(r) ? 1 : 0; });
    }
  }
  return count;
}

bool run(int ranks, std::int64_t slots) {
  const sim::Scratch scratch;
  const Collector collector(scratch.path());
  const auto address = wire::Address::parse(collector.await("listening on "));
  const std::int64_t late_from = slots / 2;
  bench::Load load(address, wire::derive_key(environment("NCCL_SKEW_KEY")), ranks, late_from);

  const RawTime start = raw_now();
  std::array<double, 6> peaks{};  // of memory, in each sixth of the run
  Nanos behind = 0;
  Nanos named = -1;
  for (std::int64_t slot = 1; slot < slots; ++slot) {
    const Nanos early = start + slot * bench::Load::kSlot - raw_now();
    std::this_thread::sleep_for(std::chrono::nanoseconds(early));
    behind = std::max(behind, -early);
    load.reach(slot);
    if (slot % 10 != 0) continue;
    double& peak = peaks.at(static_cast<std::size_t>(slot * 6 / slots));
    peak = std::max(peak, collector.megabytes());
    if (named < 0 && collector.log().find("BEGIN arrival_jitter:device:5 ") != std::string::npos)
      named = raw_now() - (start + late_from * bench::Load::kSlot);
  }
  load.close(slots);
  const std::uint64_t matched = std::stoull(collector.await("ended, after "));
  const double cores = collector.cpu_seconds() / seconds(slots * bench::Load::kSlot);
  const std::uint64_t stored = stored_operations(scratch.path());

  std::printf("%s\n\n%d ranks at 100 collectives a second for %.0f s; the load was at most %.2f s behind\n",
              collector.log().c_str(), ranks, seconds(slots * bench::Load::kSlot), seconds(behind));
  std::printf("operations stored: %zu of %zu\n", stored, load.operations());
  std::printf("collectives counted live: %zu of %zu\n", matched, load.collectives());
  if (named >= 0) std::printf("the late rank was named after %.1f s\n", seconds(named));
  if (named < 0) std::printf("the late rank was not named while the load ran\n");
  std::printf("the collector used %.2f cores\n", cores);
  std::printf("its peak MiB in each sixth of the run:");
  for (const double peak : peaks) std::printf(" %.0f", peak);
  std::printf("\n");
  const bool flat = peaks[5] <= 1.1 * *std::max_element(peaks.begin(), peaks.begin() + 4);
  return behind < 2 * kSecond && stored == load.operations() && matched == load.collectives() && named >= 0 && flat;
}

}  // namespace

int main(int argc, char** argv) {
  int status = 2;
  try {
    const int ranks = argc > 1 ? std::stoi(argv[1]) : 2048;
    const int length = argc > 2 ? std::stoi(argv[2]) : 60;
    if (ranks < 16 || ranks % 8 != 0 || length < 6)
      throw std::runtime_error("RANKS is a multiple of 8 from 16, and SECONDS at least 6");
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    unsetenv("NCCL_SKEW_KEY_FILE");
    setenv("NCCL_SKEW_KEY", "only for this benchmark", 1);
    status = run(ranks, length * kSecond / bench::Load::kSlot) ? 0 : 1;
  } catch (const std::exception& error) {
    std::printf("bench-collector: %s\n", error.what());
  }
  return status;
}
