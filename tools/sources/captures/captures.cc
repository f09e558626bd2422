// Gives imported kernels the sequence numbers that our own traces have, where that needs no guess.
//
// A stated sequence number is used as it is. Failing that, kernels are counted within each profiler step, or else
// within each file, and a count is trusted only if every member has the same.
#include "captures.h"

#include <map>
#include <set>
#include <utility>

#include "captured_job.h"
#include "inferred_times.h"
#include "model/proof.h"
#include "stray_clocks.h"
#include "text/format.h"

namespace nccl_skew {
namespace {

// Kernels that are matched with each other by their order.
struct Lane {
  Index communicator;
  Function function;
  std::int64_t sender;
  std::int64_t receiver;

  auto operator<=>(const Lane&) const = default;
};
struct Entry {
  const PlacedKernel* placed;
  Call* call;
};
using Members = std::map<Index, std::vector<Entry>>;  // by rank

class CaptureSource : public Source {
 public:
  explicit CaptureSource(std::vector<Capture> captures) {
    for (const Capture& capture : captures) {
      losses_.skipped[Skip::kBadEvents] += capture.bad_events;
      if (capture.damage.empty()) continue;
      losses_.warnings.push_back(fmt::format("{}: {}; {} left out, and the rest is used", capture.path, capture.damage,
                                             format_count(capture.bad_events, "damaged event")));
    }
    sees_ = infer_times(captures, losses_.warnings);
    CapturedJob imported = assemble_job(std::move(captures), losses_.warnings);
    job_ = std::move(imported.job);
    losses_.skipped[Skip::kFiles] = imported.left_out;
    calls_.resize(job_.ranks.size());
    std::map<Lane, Members> lanes;
    for (Index rank = 0; rank < job_.ranks.size(); ++rank) add_calls(rank, imported.kernels[rank], lanes);
    for (auto& [lane, members] : lanes) number(lane, members);
    if (sees_.measured_times) separate_stray_clocks(job_, meetings(lanes), losses_.warnings);
    place_origins(lanes);
    for (auto& calls : calls_)
      losses_.skipped[Skip::kKernels] +=
          std::erase_if(calls, [](const Call& call) { return call.communicator == kNobody; });
    explain_losses();
  }

  const Job& job() const override { return job_; }
  Capabilities capabilities() const override { return sees_; }
  Losses losses() const override { return losses_; }

  // Everything is in memory already. Nothing is given up early, since one clock may be any distance from another.
  std::optional<Nanos> advance(const std::vector<RawTime>& /*origins*/, Intake& intake,
                               Evidence& /*evidence*/) override {
    for (const auto& calls : std::exchange(calls_, {})) {
      for (const Call& call : calls) intake.take(call);
    }
    return std::nullopt;
  }

 private:
  void add_calls(Index rank, const std::vector<PlacedKernel>& kernels, std::map<Lane, Members>& lanes) {
    auto& calls = calls_[rank];
    calls.reserve(kernels.size());
    std::uint64_t serial = 0;
    const PlacedKernel* previous = nullptr;
    std::map<std::int64_t, std::uint16_t> streams{{-1, 0}};
    for (const PlacedKernel& placed : kernels) {
      const Kernel& kernel = placed.kernel;
      // A skipped serial marks the time between two windows as unseen.
      serial += previous != nullptr && previous->window != placed.window ? 2 : 1;
      const bool batched = previous != nullptr && previous->kernel.start == kernel.start;
      const std::uint64_t batch = batched ? calls.back().batch : serial;
      previous = &placed;
      calls.push_back({.rank = rank,
                       .communicator = kNobody,
                       .position = placed.position,
                       .peer = has_root(kernel.function)
                                   ? -1
                                   : static_cast<std::int32_t>(std::clamp<std::int64_t>(kernel.peer, -1, 1 << 30)),
                       .function = kernel.function,
                       .flaw = kernel.end < kernel.start ? Flaw::kStopBeforeStart : Flaw::kNone,
                       .stream = streams.try_emplace(kernel.stream, streams.size()).first->second,
                       .serial = serial,
                       .batch = batch,
                       .bytes = kernel.bytes,
                       .launched = {kernel.launched},
                       .seen = {kernel.end},
                       .start = {kernel.start},
                       .all_started = {kernel.start},
                       .stop = {kernel.end},
                       .input_age = kernel.input ? static_cast<float>(kernel.input->age) : -1,
                       .awaited = kernel.input.value_or(KernelInput{}).awaited});
      if (const auto lane = lane_of(placed, calls.back())) {
        lanes[*lane][rank].push_back({&placed, &calls.back()});
      } else {
        ++anonymous_;
      }
    }
  }

  std::optional<Lane> lane_of(const PlacedKernel& placed, Call& call) const {
    if (placed.communicator == kNobody) return std::nullopt;
    const auto size = std::ssize(job_.communicators[placed.communicator].members);
    if (is_message(call.function) && size == 2 && call.peer < 0) call.peer = 1 - call.position;
    if (is_message(call.function)) {
      if (call.peer < 0 || call.peer >= size) return std::nullopt;
      const bool send = call.function == Function::kSend;
      return Lane{placed.communicator, Function::kSendRecv, send ? call.position : call.peer,
                  send ? call.peer : call.position};
    }
    // Between two ranks there is only one peer. With more, order alone does not tell who sent to whom.
    if (call.function == Function::kSendRecv && size > 2) return std::nullopt;
    return Lane{placed.communicator, call.function, -1, -1};
  }

  void number(const Lane& lane, Members& members) {
    const auto every = [&](auto has) {
      return std::ranges::all_of(members, [&](const auto& m) { return std::ranges::all_of(m.second, has); });
    };
    const auto accept = [&](const Entry& entry, std::uint64_t sequence) {
      entry.call->communicator = lane.communicator;
      entry.call->sequence = sequence;
    };
    // A send's number counts all of that rank's sends and receives, so its peer's differs.
    if (lane.sender < 0 && lane.function != Function::kSendRecv &&
        every([](const Entry& e) { return e.placed->kernel.sequence.has_value(); })) {
      for (auto& [rank, entries] : members) {
        // One call may launch several kernels. The first stands for it.
        std::set<std::uint64_t> seen;
        for (const Entry& entry : entries) {
          if (seen.insert(*entry.placed->kernel.sequence).second) accept(entry, *entry.placed->kernel.sequence);
        }
      }
      return;
    }

    const bool stepped = std::ranges::all_of(members, [](const auto& member) {
      return std::ranges::any_of(member.second, [](const Entry& e) { return e.placed->kernel.step.has_value(); });
    });
    std::map<std::pair<bool, std::int64_t>, Members> parts;  // by step, else by window
    for (auto& [rank, entries] : members) {
      for (const Entry& entry : entries) {
        const auto& step = entry.placed->kernel.step;
        parts[stepped && step ? std::pair(true, *step)
                              : std::pair(false, static_cast<std::int64_t>(entry.placed->window))][rank]
            .push_back(entry);
      }
    }
    std::uint64_t base = 0;
    for (const auto& [part, ranks] : parts) {
      std::size_t most = 0;
      for (const auto& [rank, entries] : ranks) most = std::max(most, entries.size());
      const bool sure = in_agreement(lane, ranks);
      for (const auto& [rank, entries] : ranks) {
        for (std::size_t i = 0; sure && i < entries.size(); ++i) accept(entries[i], base + i);
      }
      if (!sure) doubtful_[lane.communicator] += most;
      base += most;
    }
  }

  // Equal counts may still be of different operations. Matched ones have equal sizes, and if they synchronise, ends
  // that keep about the same distance on every rank, whatever the clocks say.
  static bool in_agreement(const Lane& lane, const Members& ranks) {
    const auto& first = ranks.begin()->second;
    return std::ranges::all_of(ranks, [&](const auto& member) {
      const auto& own = member.second;
      if (own.size() != first.size()) return false;
      std::size_t misfits = 0;
      for (std::size_t i = 0; i < own.size() && synchronises(lane.function); ++i) {
        const Call& a = *first[i].call;
        const Call& b = *own[i].call;
        if (a.bytes != b.bytes && a.bytes > 0 && b.bytes > 0) return false;
        if (i == 0) continue;
        // The offsets that let the two overlap, here and in the previous operation, have to intersect.
        const Call& a0 = *first[i - 1].call;
        const Call& b0 = *own[i - 1].call;
        const double slack = 50 * kMicrosecond + 200e-6 * std::abs(as_real(a.stop - a0.stop));
        if (as_real(b.start - a.stop) > as_real(b0.stop - a0.start) + slack ||
            as_real(b0.start - a0.stop) > as_real(b.stop - a.start) + slack)
          ++misfits;
      }
      return misfits <= 1 + own.size() / 5;
    });
  }

  static std::vector<Meeting> meetings(const std::map<Lane, Members>& lanes) {
    std::vector<Meeting> found;
    for (const auto& [lane, members] : lanes) {
      if (!synchronises(lane.function)) continue;
      std::map<std::uint64_t, Meeting> by_sequence;
      for (const auto& [rank, entries] : members) {
        for (const Entry& entry : entries) {
          if (entry.call->communicator != kNobody && entry.call->flaw == Flaw::kNone)
            by_sequence[entry.call->sequence].push_back(entry.call);
        }
      }
      for (auto& [sequence, meeting] : by_sequence) found.push_back(std::move(meeting));
    }
    return found;
  }

  // Hosts whose clocks are far apart are lined up on an operation that they share.
  void place_origins(const std::map<Lane, Members>& lanes) {
    std::vector<std::optional<Nanos>> offsets(job_.hosts.size());
    offsets[0] = 0;
    for (bool progress = true; std::exchange(progress, false);) {
      for (const auto& [lane, members] : lanes) {
        std::map<std::uint64_t, Nanos> ends;  // on the first host's clock
        for (const bool placing : {false, true}) {
          for (const auto& [rank, entries] : members) {
            auto& offset = offsets[job_.ranks[rank].host];
            for (auto entry = entries.begin(); entry != entries.end() && offset.has_value() != placing; ++entry) {
              const Call& call = *entry->call;
              if (call.communicator == kNobody) continue;
              if (!placing) ends.emplace(call.sequence, wrapping_sub(call.stop.ns, *offset));
              if (placing && ends.contains(call.sequence))
                progress = (offset = wrapping_sub(call.stop.ns, ends[call.sequence])).has_value();
            }
          }
        }
      }
    }
    Nanos start = kMaxTime;
    for (auto& offset : offsets) offset = std::abs(as_real(offset.value_or(0))) > kSecond ? offset : 0;
    for (const auto& calls : calls_)
      start = std::min(start, wrapping_sub(calls.front().start.ns, *offsets[job_.ranks[calls.front().rank].host]));
    for (Index host = 0; host < job_.hosts.size(); ++host)
      job_.hosts[host].origin = {wrapping_add(start, *offsets[host])};
    constexpr Nanos kYear2000 = 946'684'800 * kSecond;
    if (start > kYear2000) job_.started = {start};
  }

  void explain_losses() {
    if (anonymous_ > 0) {
      losses_.warnings.push_back(
          fmt::format("{} left out: the trace does not name their peers or group, so matching them would be a guess",
                      format_count(anonymous_, "NCCL kernel")));
    }
    for (const auto& [communicator, count] : doubtful_) {
      losses_.unmatched += count;
      losses_.warnings.push_back(fmt::format(
          "{} of {} left out: the ranks' traces cover different operations and have no sequence numbers, so "
          "matching them would be a guess",
          format_count(count, "operation"), describe_communicator(job_, communicator)));
    }
  }

  Job job_;
  Capabilities sees_;
  Losses losses_;
  std::vector<std::vector<Call>> calls_;
  std::uint64_t anonymous_ = 0;
  std::map<Index, std::uint64_t> doubtful_;
};

}  // namespace

std::optional<Function> function_of_kernel(std::string_view name) {
  if (name.starts_with("void ")) name.remove_prefix(5);
  if (lower_case(name.substr(0, 4)) != "nccl") return std::nullopt;
  std::string plain = lower_case(name.substr(0, name.find('(')));
  std::erase(plain, '_');
  if (!contains(plain, "kernel")) return std::nullopt;
  for (const Function function : {Function::kAllReduce, Function::kAllGather, Function::kReduceScatter,
                                  Function::kBroadcast, Function::kReduce, Function::kSendRecv}) {
    if (contains(plain, lower_case(name_of(function)))) return function;
  }
  return Function::kUnknown;
}

void shift_times(Capture& capture, Nanos by) {
  for (Kernel& kernel : capture.kernels) {
    kernel.start = wrapping_add(kernel.start, by);
    kernel.end = wrapping_add(kernel.end, by);
    if (kernel.launched != 0) kernel.launched = wrapping_add(kernel.launched, by);
  }
}

void find_kernel_inputs(std::vector<Kernel>& kernels, std::deque<ComputeLog::Kernel> compute) {
  std::ranges::sort(compute, {}, [](const ComputeLog::Kernel& k) { return std::tie(k.launch, k.start); });
  std::vector<Kernel*> launched;
  for (Kernel& kernel : kernels) {
    if (kernel.correlation >= 0) launched.push_back(&kernel);
  }
  std::ranges::stable_sort(launched, {}, &Kernel::correlation);
  ComputeLog log;
  for (Kernel* kernel : launched) {
    const auto launch = static_cast<std::uint64_t>(kernel->correlation);
    for (; !compute.empty() && compute.front().launch < launch; compute.pop_front()) log.add_compute(compute.front());
    kernel->input = log.add_nccl({launch, kernel->start, kernel->end});
  }
}

std::unique_ptr<Source> open_captures(std::vector<Capture> captures) {
  return std::make_unique<CaptureSource>(std::move(captures));
}

}  // namespace nccl_skew
