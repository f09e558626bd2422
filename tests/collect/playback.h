// Plays simulated jobs to live analysis, chunk by chunk, on a clock of its own.
#pragma once

#include "collect/chunks.h"
#include "collect/live/monitor.h"
#include "sim/scratch.h"
#include "sim/simulate.h"

namespace nccl_skew::live {

class Playback {
 public:
  explicit Playback(Nanos window = 60 * kSecond)
      : monitor_({.options = {.hang_timeout = 60 * kSecond}, .window = window},
                 [this](const std::string& line) { lines_.emplace_back(now_, line); }) {}

  // When a chunk arrives, from its file's position and the time at which it was written.
  using Arrival = std::function<Nanos(std::size_t, Nanos)>;

  // Returns when each step began.
  std::vector<double> add(const sim::Plan& plan, const Arrival& arrival = {}) {
    const sim::Scratch scratch;
    const sim::Truth truth = sim::simulate(plan, scratch.path());
    add_traces(scratch.path(), arrival);
    return truth.history.step_starts;
  }

  void add_traces(const std::filesystem::path& folder, const Arrival& arrival = {}) {
    for (std::size_t file = 0; const auto& path : traces_under(folder)) {
      const std::vector<std::string> chunks = chunks_in(path);
      for (const std::string& chunk : chunks) {
        const Nanos written = trace::parse_header(chunk).end - trace::parse_header(chunks.front()).begin;
        chunks_.emplace(arrival ? arrival(file, written) : written, chunk);
      }
      ++file;
    }
  }

  void play(const std::function<void(const collect::Overview&)>& watch = {}) {
    for (const Nanos end = chunks_.rbegin()->first + 5 * kSecond; now_ < end; now_ += 50 * kMillisecond) {
      for (; !chunks_.empty() && chunks_.begin()->first <= now_; chunks_.erase(chunks_.begin()))
        monitor_.take(trace::parse_header(chunks_.begin()->second).stream, chunks_.begin()->second, now_);
      while (monitor_.step(now_)) {
      }
      if (watch) watch(monitor_.overview());
    }
  }

  // When each line with these words came.
  std::vector<double> times_of(const std::string& words) const {
    std::vector<double> times;
    for (const auto& [time, line] : lines_) {
      if (line.find(words) != std::string::npos) times.push_back(as_real(time));
    }
    return times;
  }
  std::string log() const {
    std::string text;
    for (const auto& [time, line] : lines_) text += std::to_string(time / kMillisecond) + " ms: " + line + "\n";
    return text;
  }
  const std::vector<std::pair<Nanos, std::string>>& lines() const { return lines_; }
  collect::Overview overview() const { return monitor_.overview(); }
  Nanos now() const { return now_; }

 private:
  Nanos now_ = 0;
  std::vector<std::pair<Nanos, std::string>> lines_;
  std::multimap<Nanos, std::string> chunks_;
  collect::Monitor monitor_;
};

}  // namespace nccl_skew::live
