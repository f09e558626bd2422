// bench-collector [RANKS [SECONDS]] streams a made-up job in real time to a real `nccl-skew collect`, with a key: to
// one with one thread, to one with all cores, and to two that share the job. The window is 10 s, so that it turns over
// many times. It exits with 1 if the second samples, loses anything, misses the late rank, holds the load back by 2 s,
// or has memory that is not flat.
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <deque>
#include <thread>

#include "collect/chunks.h"
#include "load.h"
#include "nccl_skew/trace/codec.h"
#include "scale/child.h"
#include "sim/scratch.h"
#include "util/argv.h"
#include "util/lists.h"

namespace {

using namespace nccl_skew;
namespace fs = std::filesystem;

double seconds(Nanos time) { return static_cast<double>(time) / 1e9; }

class Collector {
 public:
  Collector(const fs::path& folder, const std::vector<std::string>& options) : log_(folder.string() + ".log") {
    std::vector<std::string> words{scale::tool_path(), "collect", "--dir", folder, "--window", "10s"};
    append(words, options);
    const std::vector<char*> arguments = pointers_to(words);
    std::fflush(stdout);
    pid_ = fork();
    if (pid_ == 0) {
      if (std::freopen(log_.c_str(), "w", stdout) != nullptr) execv(arguments[0], arguments.data());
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

// The system picks the port, and a collector can take it at once.
std::string free_address(const fs::path& folder) {
  return Collector(folder, {"--listen", "127.0.0.1:0"}).await("listening on ");
}

// Prints a row of the table, and says whether it meets the targets.
bool run(const char* name, bench::Load& load, std::int64_t slots, std::size_t count, std::vector<std::string> options) {
  const sim::Scratch scratch;
  const fs::path& folder = scratch.path();
  std::vector<wire::Address> addresses;
  while (addresses.size() < count) {
    addresses.push_back(wire::Address::parse(free_address(folder / fmt::format("probe{}", addresses.size()))));
    if (count > 1) options.insert(options.end(), {"--peers", addresses.back().text()});
  }
  std::deque<Collector> collectors;
  options.insert(options.end(), {"--listen", ""});
  for (const wire::Address& address : addresses) {
    options.back() = address.text();
    collectors.emplace_back(folder / std::to_string(address.port), options).await("listening on ");
  }
  const Collector& first = collectors.front();
  load.connect(addresses, wire::derive_key(environment("NCCL_SKEW_KEY")));

  const RawTime start = raw_now();
  std::array<double, 6> peaks{};  // of memory, in each sixth of the run
  Nanos behind = 0;
  std::string named = "never";
  for (std::int64_t slot = 1; slot < slots; ++slot) {
    const Nanos early = start + slot * bench::Load::kSlot - raw_now();
    std::this_thread::sleep_for(std::chrono::nanoseconds(early));
    behind = std::max(behind, -early);
    load.reach(slot);
    if (slot % 10 != 0) continue;
    double& peak = peaks.at(static_cast<std::size_t>(slot * 6 / slots));
    peak = std::max(peak, first.megabytes());
    if (named == "never" && first.log().find("BEGIN arrival_jitter:device:5 ") != std::string::npos)
      named = fmt::format("{:.1f}", seconds(raw_now() - (start + slots / 2 * bench::Load::kSlot)));
  }
  double cores = 0;
  for (const Collector& collector : collectors) cores += collector.cpu_seconds() / seconds(raw_now() - start);
  load.close();
  const double counted = std::stod(first.await("ended, after "));
  const double skimmed =
      first.log().find("no time for ") != std::string::npos ? std::stod(first.await("no time for ")) : 0;
  collectors.clear();
  const std::uint64_t stored = stored_operations(folder);
  const bool flat = peaks[5] <= 1.1 * *std::max_element(peaks.begin(), peaks.begin() + 4);
  const auto all = static_cast<double>(load.collectives());
  fmt::print("| {} | {:.1f} | {:.1f} | {} | {:.2f} | {:.0f}{} | {:.1f} |\n", name,
             100 * static_cast<double>(stored) / static_cast<double>(load.operations()),
             100 * (counted - skimmed) / all, named, cores, *std::ranges::max_element(peaks), flat ? "" : ", rising",
             seconds(behind));
  return behind < 2 * kSecond && stored == load.operations() && counted == all && skimmed == 0 && named != "never" &&
         flat;
}

bool compare(int ranks, std::int64_t slots) {
  bench::Load load(ranks, slots, slots / 2);
  fmt::print("{} ranks at 100 collectives a second for {:.0f} s\n\n", ranks, seconds(slots * bench::Load::kSlot));
  fmt::print(
      "| Collectors | Stored, % | Analysed live, % | Late rank named after, s | Cores | Peak memory, MiB | "
      "Load behind, s |\n|---|--:|--:|--:|--:|--:|--:|\n");
  run("One, on one thread", load, slots, 1, {"--threads", "1"});
  const bool met = run("One", load, slots, 1, {});
  run("Two that share the job", load, slots, 2, {});
  return met;
}

}  // namespace

int main(int argc, char** argv) {
  int status = 2;
  try {
    const int ranks = argc > 1 ? std::stoi(argv[1]) : 4096;
    const int length = argc > 2 ? std::stoi(argv[2]) : 30;
    if (ranks < 16 || ranks % 8 != 0 || length < 6)
      throw std::runtime_error("RANKS is a multiple of 8 from 16, and SECONDS at least 6");
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    unsetenv("NCCL_SKEW_KEY_FILE");
    setenv("NCCL_SKEW_KEY", "only for this benchmark", 1);
    status = compare(ranks, length * kSecond / bench::Load::kSlot) ? 0 : 1;
  } catch (const std::exception& error) {
    std::printf("bench-collector: %s\n", error.what());
  }
  return status;
}
