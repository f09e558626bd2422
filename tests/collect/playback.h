// Plays simulated jobs to one or more collectors' live analysis, chunk by chunk, on a clock of its own.
#pragma once

#include "collect/chunks.h"
#include "collect/live/monitor.h"
#include "sim/scratch.h"
#include "sim/simulate.h"

namespace nccl_skew::live {

class Playback {
 public:
  explicit Playback(Nanos window = 60 * kSecond) : Playback({.window = window}, 1) {}
  Playback(collect::LiveSettings settings, std::size_t collectors) {
    settings.options.hang_timeout = 60 * kSecond;
    while (sites_.size() < collectors) {
      const std::string name = collectors > 1 ? "c" + std::to_string(sites_.size()) + " " : "";
      sites_.emplace_back(settings, sites_.size() + 1,
                          [this, name](const std::string& line) { lines_.emplace_back(now_, name + line); });
    }
  }

  // Which collector a file's chunks go to, and whether one collector can ask another, at a time.
  std::function<std::size_t(std::size_t)> home = [](std::size_t) { return 0; };
  std::function<bool(std::size_t, std::size_t, Nanos)> reaches = [](auto...) { return true; };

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
        chunks_.emplace(arrival ? arrival(file, written) : written, std::pair(home(file), chunk));
      }
      ++file;
    }
  }

  void play(const std::function<void(const collect::Overview&)>& watch = {}) {
    for (const Nanos end = chunks_.rbegin()->first + 5 * kSecond; now_ < end; now_ += 50 * kMillisecond) {
      for (; !chunks_.empty() && chunks_.begin()->first <= now_; chunks_.erase(chunks_.begin())) {
        const auto& [site, chunk] = chunks_.begin()->second;
        sites_[site].monitor.feeds().take({collect::Arrival::kChunk, trace::parse_header(chunk).stream, chunk}, now_);
      }
      for (Site& site : sites_) {
        while (site.monitor.step(now_)) {
        }
        site.monitor.feeds().lend(site.lending.take_requests(now_), now_);
      }
      for (std::size_t pair = 0; pair < sites_.size() * sites_.size(); ++pair)
        borrow(pair / sites_.size(), pair % sites_.size());
      if (watch) watch(overview());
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
  collect::Overview overview(std::size_t site = 0) const { return sites_[site].monitor.overview(); }
  Nanos now() const { return now_; }

 private:
  struct Site {
    Site(const collect::LiveSettings& live, std::uint64_t number, collect::Feeds::Log log)
        : lending(number),
          monitor({.live = live, .lend = [this](auto loan, const auto& arrival) { lending.post(loan, arrival); }},
                  std::move(log)) {}

    collect::Lending lending;
    collect::Monitor monitor;
    std::map<std::size_t, std::uint64_t> loans;  // by lender
  };

  void borrow(std::size_t from, std::size_t to) {
    Site& site = sites_[from];
    if (!reaches(from, to, now_)) {
      site.loans.erase(to);
      return site.monitor.feeds().take({.kind = collect::Arrival::kAllRecalled, .lender = to + 1}, now_);
    }
    const auto [loan, first] = site.loans.try_emplace(to, ++loans_);
    const collect::Request request{
        {from + 1, "c" + std::to_string(from)}, loan->second, first, site.monitor.feeds().claims()};
    for (collect::Arrival& arrival : collect::decode_arrivals(sites_[to].lending.answer(encode(request), now_))) {
      arrival.lender = to + 1;
      site.monitor.feeds().take(std::move(arrival), now_);
    }
  }

  Nanos now_ = 0;
  std::uint64_t loans_ = 0;
  std::vector<std::pair<Nanos, std::string>> lines_;
  std::multimap<Nanos, std::pair<std::size_t, std::string>> chunks_;
  std::deque<Site> sites_;
};

}  // namespace nccl_skew::live
