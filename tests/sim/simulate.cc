// Plays the plugin's part: turns a history into what each process would have recorded.
#include "sim/simulate.h"

#include <fcntl.h>

#include <atomic>
#include <future>
#include <numeric>
#include <thread>

#include "bursts/schedule.h"
#include "bursts/tallies.h"
#include "nccl_skew/sampling.h"
#include "nccl_skew/trace/digest.h"
#include "nccl_skew/trace/rotation.h"
#include "record/timer_evidence.h"
#include "sim/spool.h"

namespace sim {
namespace {

namespace trace = nccl_skew::trace;
namespace sampling = nccl_skew::sampling;
using nccl_skew::plugin::Schedule;

constexpr double kClockInterval = 100 * kMs;
constexpr int kSamplesPerFlush = 4;

trace::Rotation open_trace(const std::string& stem, std::uint64_t limit) {
  return {stem,
          nccl_skew::FileDescriptor(open((stem + ".skew").c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)),
          limit};
}

class Process {
 public:
  Process(const Plan& plan, const Truth& truth, int rank, const std::vector<Act>& acts,
          const std::filesystem::path& directory)
      : plan_(plan),
        history_(truth.history),
        clocks_(truth.clocks),
        acts_(acts),
        rank_(rank),
        host_(plan.host_of(rank)),
        noise_(plan.seed * 100'003 + static_cast<std::uint64_t>(rank)),
        slack_(~(plan.seed * 100'003 + static_cast<std::uint64_t>(rank))),
        file_(open_trace(directory / ("rank" + std::to_string(rank) + "-" + std::to_string(plan.seed)), plan.max_size)),
        out_(noise_.bits(),
             [this](trace::Section, const std::string& chunk) {
               file_.append(chunk);
               return true;
             }),
        evidence_(out_),
        tallies_(out_) {}

  void write() {
    write_identity();
    choose_bursts();
    std::size_t packets = 0;
    for (std::size_t i = 0; i < acts_.size(); ++i) packets += choices_[i].stamped ? acts_[i].packets.size() : 0;
    const double busy = history_.step_starts.back() - plan_.idle_gap;
    while (static_cast<double>(packets >> shift_) > sampling::kStepsPerSecond * busy / kSec) ++shift_;

    // On several streams, operations do not end in the program's order.
    const auto stop = [&](std::size_t i) { return std::max(acts_[i].stop[0], acts_[i].stop[1]); };
    std::vector<std::size_t> order(acts_.size());
    std::iota(order.begin(), order.end(), 0);
    if (plan_.shape != Shape::kSerial) std::ranges::stable_sort(order, {}, stop);
    for (const std::size_t i : order) {
      pass_time(stop(i));
      for (batch_ = i + 1; acts_[batch_ - 1].joins_previous;) --batch_;
      ++announced_;
      write_act(i);
    }
    pass_time(history_.step_starts.back() + kClockInterval);
    plan_.absent_rank < 0 ? flush(true) : hang();
  }

 private:
  nccl_skew::RawTime raw(double time) const { return clocks_.raw(host_, time); }

  void choose_bursts() {
    choices_.resize(acts_.size());
    if (plan_.budget == 0 || plan_.graphs || rank_ == plan_.unbudgeted_rank) return;
    Schedule schedule(plan_.budget);
    for (std::size_t i = 0; i < acts_.size(); ++i) {
      const Act& act = acts_[i];
      const std::vector<int>& ranks = history_.groups[act.group].ranks;
      const bool one_host = plan_.host_of(ranks.front()) == plan_.host_of(ranks.back());
      choices_[i] = schedule.choice();
      const nccl_skew::Nanos pause =
          schedule.take({static_cast<std::uint64_t>(act.group) << 8 | static_cast<unsigned>(act.function), act.sequence,
                         act.bytes, nccl_skew::plugin::cost_of_stamps(act.bytes, one_host, false), raw(act.launch)});
      if (pause > 0) pauses_[i] = {0, raw(acts_[i - 1].launch), raw(act.launch), pause};
    }
  }

  void write_identity() {
    out_.set_time(raw(0));
    const int node = plan_.placement.empty() ? host_ : plan_.placement.at(static_cast<std::size_t>(host_));
    out_.add(trace::Process{.host = "node" + std::to_string(node),
                            .pid = 1000 + rank_,
                            .program = "simulator",
                            .job = "sim" + std::to_string(plan_.seed),
                            .launcher_rank = rank_,
                            .nccl_version = plan_.nccl_version,
                            .profiler_version = 5,
                            .user = plan_.user});
    out_.add(trace::Gpu{.uuid = "GPU-" + std::to_string(node * plan_.gpus_per_host + rank_ % plan_.gpus_per_host),
                        .pci = "0000:0" + std::to_string(rank_ % plan_.gpus_per_host) + ":00.0",
                        .tick_ns = plan_.tick});
    if (plan_.queue_pairs.contains(rank_)) {
      for (const trace::QueuePair& pair : plan_.queue_pairs.at(rank_)) out_.add(pair);
    }
    for (std::size_t index = 0; index < history_.groups.size(); ++index) {
      const Group& group = history_.groups[index];
      const auto found = std::lower_bound(group.ranks.begin(), group.ranks.end(), rank_);
      if (found == group.ranks.end() || *found != rank_) continue;
      const double created = rank_ == 0 ? 0 : noise_.uniform(0, 20 * kMs);
      out_.add(trace::Communicator{.index = static_cast<std::uint32_t>(index),
                                   .id = group.id,
                                   .rank = static_cast<int>(found - group.ranks.begin()),
                                   .size = static_cast<int>(group.ranks.size()),
                                   .created = raw(created),
                                   .created_utc = clocks_.wall(host_, created)});
    }
  }

  void hang() {
    const Act& last = acts_.back();
    announced_ += rank_ != plan_.absent_rank ? 1 : 0;
    if (rank_ != plan_.absent_rank && !choices_.back().stamped) {
      tally(last.group, last.function, last.sequence + 1, last.bytes, now_);
    } else if (rank_ != plan_.absent_rank) {
      out_.add(trace::Operation{.serial = announced_,
                                .communicator = static_cast<std::uint32_t>(last.group),
                                .function = last.function,
                                .sequence = last.sequence + 1,
                                .bytes = last.bytes,
                                .flags = trace::Operation::kOpen,
                                .planned_channels = static_cast<std::uint32_t>(plan_.stamped_channels),
                                .batch = announced_,
                                .enqueued = raw(now_),
                                .seen = raw(now_),
                                .channels = {{0, clocks_.timer(rank_, now_), {}}}});
    }
    pass_time(now_ + 10 * kSec);
  }

  // The writer thread's periodic work.
  void pass_time(double until) {
    for (; now_ <= until; now_ += kClockInterval) {
      out_.set_time(raw(now_));
      for (const auto& record : clocks_.readings(rank_, now_, samples_, noise_)) out_.add(record);
      if (++samples_ % kSamplesPerFlush == 0) flush(false);
    }
  }

  void flush(bool closed) {
    tallies_.flush(false);
    evidence_.flush();
    digest_.flush(out_, raw(now_), closed);
    if (plan_.daemon) {
      out_.add(trace::SyncStatus{.at = raw(now_),
                                 .source = plan_.phc ? trace::ClockSource::kPhc : trace::ClockSource::kSystem,
                                 .daemon = plan_.ntp ? "chronyd" : "ptp4l",
                                 .state = trace::SyncState::kLocked,
                                 .offset_ns = 40,
                                 .bound_ns = plan_.ntp ? 1'200'000 : -1,
                                 .grandmaster = plan_.stray_host < 0        ? ""
                                                : plan_.stray_host == host_ ? "b"
                                                                            : "a"});
    }
    out_.add(
        trace::Heartbeat{.at = raw(now_), .operations = announced_, .dropped_operations = dropped_, .closed = closed});
    out_.flush();
  }

  // Which act's stamps NCCL passes on for this one.
  std::size_t stamped_as(std::size_t index) const {
    const std::ptrdiff_t direction = mishap(index) == Mishap::kRingOverrun   ? 1
                                     : mishap(index) == Mishap::kStaleStamps ? -1
                                                                             : 0;
    std::size_t other = index;
    for (int passed = 0; direction != 0 && passed < 64 && other + static_cast<std::size_t>(direction) < acts_.size();) {
      other += static_cast<std::size_t>(direction);
      passed += acts_[other].group == acts_[index].group ? 1 : 0;
    }
    return other;
  }

  Mishap mishap(std::size_t index) const {
    const std::size_t count = acts_.size();
    return rank_ == plan_.mishap_rank && index >= count / 3 && index < count / 2 && index % 3 == 0 ? plan_.mishap
                                                                                                   : Mishap::kNone;
  }

  void tally(int group, nccl_skew::Function function, std::uint64_t sequence, std::uint64_t bytes, double time) {
    tallies_.add(
        {static_cast<std::uint32_t>(group), function, sequence, 1, announced_, bytes, 0, raw(time), raw(time)});
    digest_.count(0, bytes, raw(time));
  }

  void write_act(std::size_t index) {
    const Act& act = acts_[index];
    const Act& stamps = acts_[stamped_as(index)];
    if (pauses_.contains(index)) out_.add(pauses_[index]);
    if (!choices_[index].stamped) return tally(act.group, act.function, act.sequence, act.bytes, act.launch);
    if (mishap(index) == Mishap::kDropped) {
      ++dropped_;
      return;
    }
    trace::Operation record{.serial = index + 1,
                            .communicator = static_cast<std::uint32_t>(act.group),
                            .function = act.function,
                            .sequence = act.sequence,
                            .peer = act.peer,
                            .bytes = act.bytes,
                            .algorithm = act.algorithm,
                            .protocol = nccl_skew::Protocol::kSimple,
                            .planned_channels = static_cast<std::uint32_t>(plan_.stamped_channels),
                            .batch = batch_,
                            .enqueued = raw(act.launch + (plan_.graphs ? 0 : 2 * kUs)),
                            .weight = choices_[index].weight};
    if (plan_.graphs) {
      record.flags = trace::Operation::kGraph;
    } else {
      record.called = raw(act.launch - 3 * kUs);
      record.launched = raw(act.launch);
      record.cuda_stream = plan_.model.streams ? act.stream : 0;
    }
    record.channels.reserve(plan_.stamped_channels);
    for (int channel = 0; channel < kChannels; ++channel) {
      trace::ChannelSpan span{static_cast<std::uint8_t>(channel), clocks_.timer(rank_, stamps.start[channel]),
                              clocks_.timer(rank_, stamps.stop[channel])};
      if (mishap(index) == Mishap::kZeroStop) span.stop = {};
      if (mishap(index) == Mishap::kStopBeforeStart) span.stop = span.start - 5 * nccl_skew::kMillisecond;
      record.seen = std::max(record.seen, raw(std::max(stamps.stop[channel], act.stop[channel]) + noise_.polling()));
      evidence_.stamp_preceded(0, span.start,
                               raw(std::max(stamps.start[channel], act.start[channel]) + noise_.polling()));
      evidence_.stamp_preceded(0, span.stop, record.seen);
      record.channels.push_back(span);
    }
    evidence_.stamp_followed(0, record.channels[0].start, raw(act.launch));
    digest_.add(0, record, record.channels.front().start, record.channels.back().stop);
    add_idle_channels(record.channels);
    out_.add(record);
    write_transfers(act, record.serial);
  }

  // They lie within the spans of the channels that move data, so a rank arrives and leaves as it would without them.
  void add_idle_channels(std::vector<trace::ChannelSpan>& spans) {
    const auto ticks = [&](double time) { return nccl_skew::Nanos{static_cast<int>(time) / plan_.tick} * plan_.tick; };
    for (int channel = kChannels; channel < plan_.stamped_channels; ++channel) {
      trace::ChannelSpan span = spans[channel * kChannels / plan_.stamped_channels];
      span.channel = static_cast<std::uint8_t>(channel);
      const auto [later, sooner] = slack_.channel_slack();
      if (span.stop - span.start > ticks(later) + ticks(sooner)) {
        span.start = span.start + ticks(later);
        span.stop = span.stop - ticks(sooner);
      }
      spans.push_back(span);
    }
  }

  void write_transfers(const Act& act, std::uint64_t serial) {
    const std::uint32_t lot = sampling::operation_lot(history_.groups[act.group].id, act.function, act.sequence);
    std::map<std::tuple<int, int, bool>, trace::Transfer> transfers;
    for (const Packet& packet : act.packets) {
      const auto step = static_cast<std::uint32_t>(packet.step);
      if (!sampling::keeps(sampling::transfer_lot(lot, packet.channel), step, shift_)) continue;
      const trace::Transfer empty{serial,         0,           packet.peer,
                                  packet.channel, packet.send, static_cast<std::uint32_t>(packet.steps)};
      transfers.try_emplace({packet.peer, packet.channel, packet.send}, empty)
          .first->second.steps.push_back({step, packet.bytes, raw(packet.begun), raw(packet.ended)});
    }
    for (const auto& [key, transfer] : transfers) out_.add(transfer);
  }

  const Plan& plan_;
  const History& history_;
  const Clocks& clocks_;
  const std::vector<Act>& acts_;
  int rank_;
  int host_;
  Noise noise_;
  Noise slack_;  // apart, so that the number of channels changes nothing else
  trace::Rotation file_;
  trace::Digest digest_;
  trace::StreamWriter out_;
  nccl_skew::plugin::TimerEvidence evidence_;
  nccl_skew::plugin::Tallies tallies_;
  std::vector<Schedule::Choice> choices_;  // by act
  std::map<std::size_t, trace::Pause> pauses_;
  double now_ = 0;
  int samples_ = 0;
  unsigned shift_ = 0;
  std::uint64_t batch_ = 0;
  std::uint64_t announced_ = 0;
  std::uint64_t dropped_ = 0;
};

}  // namespace

Truth simulate(const Plan& plan, const std::filesystem::path& directory) {
  History history = run(plan);
  Clocks clocks(plan, history.step_starts);
  Truth truth{std::move(history), std::move(clocks)};
  std::filesystem::create_directories(directory);
  for (int rank = 0; rank < plan.ranks(); ++rank)
    Process(plan, truth, rank, truth.history.acts[rank], directory).write();
  return truth;
}

void simulate_large(const Plan& plan, const std::filesystem::path& directory) {
  std::filesystem::create_directories(directory);
  Spool spool(directory, plan.ranks());
  History history = run(plan, [&](History& so_far) { spool.take_if_many(so_far); });
  spool.take(history);
  Clocks clocks(plan, history.step_starts);
  const Truth truth{std::move(history), std::move(clocks)};
  std::atomic<int> next = 0;
  const auto write_ranks = [&] {
    std::vector<Act> acts;
    for (int rank = next++; rank < plan.ranks(); rank = next++) {
      spool.read(rank, acts);
      Process(plan, truth, rank, acts, directory).write();
    }
  };
  std::vector<std::future<void>> others(std::max(std::thread::hardware_concurrency(), 1U) - 1);
  for (auto& other : others) other = std::async(std::launch::async, write_ranks);
  write_ranks();
  for (auto& other : others) other.get();
}

}  // namespace sim
