#include "inferred_times.h"

#include <functional>
#include <utility>

#include "model/proof.h"
#include "util/error.h"

namespace nccl_skew {

namespace {

bool meets(const Kernel& kernel) { return synchronises(kernel.function) && kernel.sequence; }

// Whether each was written down soon after it ended, and not in a batch with others.
bool has_timely_ends(const std::vector<Capture>& captures) {
  constexpr double kMostlyTimely = 0.8;
  double lengths = 0;
  double covered = 0;
  for (const Capture& capture : captures) {
    std::map<std::uint64_t, Nanos> last_ends;
    for (const Kernel& kernel : capture.kernels) {
      const auto [last, first] = last_ends.try_emplace(kernel.group_id, kernel.end);
      const double length = first ? 0 : as_real(kernel.end - kernel.start);
      lengths += length;
      covered += std::clamp(as_real(kernel.end - std::exchange(last->second, kernel.end)), 0.0, length);
    }
  }
  return covered >= kMostlyTimely * lengths;
}

// The earliest first.
std::vector<std::vector<Kernel*>> collectives_of(std::vector<Capture>& captures) {
  std::map<std::tuple<std::uint64_t, Function, std::uint64_t>, std::size_t> places;
  std::vector<std::vector<Kernel*>> collectives;
  for (Capture& capture : captures) {
    for (Kernel& kernel : capture.kernels) {
      if (!meets(kernel)) continue;
      const auto [place, fresh] =
          places.try_emplace({kernel.group_id, kernel.function, kernel.sequence.value_or(0)}, collectives.size());
      (fresh ? collectives.emplace_back() : collectives[place->second]).push_back(&kernel);
    }
  }
  for (auto& members : collectives) std::ranges::stable_sort(members, {}, &Kernel::end);
  std::ranges::stable_sort(collectives, {}, [](const auto& members) { return members.front()->end; });
  return collectives;
}

Nanos length_of(const Kernel* kernel) { return kernel->end - kernel->start; }

// One member keeps a group's time, and the longest wait began after the previous collective's end. A member whose end
// was seen near the start of that wait was not late: it had only its own part of a Tree to do.
void place_by_lengths(std::vector<Capture>& captures, bool timely) {
  // Without a gap, kernels would seem to have queued, which hides the work before them.
  const Nanos least_gap = timely ? kMicrosecond : kMillisecond;
  std::map<std::uint64_t, Nanos> last_ends;
  for (const auto& members : collectives_of(captures)) {
    const Kernel longest = *std::ranges::max(members, {}, length_of);
    const Nanos wait = length_of(&longest);
    const auto true_length = [&](const Kernel* kernel) {
      const Nanos ahead = longest.end - kernel->end;
      const bool stopped_early = timely && ahead > wait / 2 && ahead / 2 < wait;
      return stopped_early ? std::min(wait, longest.end - kernel->start) : length_of(kernel);
    };
    const Kernel* keeper = std::ranges::min(members, {}, &Kernel::position);
    Nanos& end = last_ends[longest.group_id];
    end = std::max(wrapping_add(keeper->start, true_length(keeper)), wrapping_add(end, least_gap + wait));
    for (Kernel* kernel : members)
      std::tie(kernel->start, kernel->end) = std::pair(wrapping_sub(end, true_length(kernel)), end);
  }
}

void place_by_launches(std::vector<Capture>& captures) {
  for (const auto& members : collectives_of(captures)) {
    const Nanos end = wrapping_add(members.back()->end, kMicrosecond);
    for (Kernel* kernel : members) kernel->end = end;
  }
}

void keep_meetings(std::vector<Capture>& captures) {
  for (Capture& capture : captures) std::erase_if(capture.kernels, std::not_fn(meets));
  std::erase_if(captures, [](const Capture& capture) { return capture.kernels.empty(); });
  if (captures.empty())
    throw Error(
        "these files have no times of the GPU's, and no all-reduce, all-gather or reduce-scatter to infer them from");
}

void require_one_group_each(const std::vector<Capture>& captures) {
  for (const Capture& capture : captures) {
    if (std::ranges::count(capture.kernels, capture.kernels.front().group_id, &Kernel::group_id) ==
        std::ssize(capture.kernels))
      continue;
    throw Error(capture.path +
                ": its operations were written in batches, so the order of its communicators is lost, and a "
                "rank that was kept waiting would look late; record with NCCL_INSPECTOR_DUMP_VERBOSE=1");
  }
}

}  // namespace

Capabilities infer_times(std::vector<Capture>& captures, std::vector<std::string>& warnings) {
  const TimesKnown timing = std::ranges::max_element(captures, {}, &Capture::timing)->timing;
  if (timing == TimesKnown::kMeasured) return {.true_stops = true, .measured_times = true, .gaps = true};
  if (timing == TimesKnown::kSighted) {
    warnings.emplace_back(
        "times are those at which a host saw each kernel start and stop, which may be milliseconds late");
    return {.gaps = true};
  }
  if (timing == TimesKnown::kLaunches) {
    keep_meetings(captures);
    place_by_launches(captures);
    warnings.emplace_back(
        "there are no times of the GPU's, so a host's launch stands for its rank's arrival. A host that runs ahead of "
        "its "
        "GPU, or whose clock is off, gives skew that is not real; trace with --trace=cuda,nccl");
    return {.true_stops = true};
  }
  const bool timely = has_timely_ends(captures);
  if (!timely) {
    keep_meetings(captures);
    require_one_group_each(captures);
  }
  place_by_lengths(captures, timely);
  warnings.emplace_back(
      "there are only lengths of kernels, so ranks are taken to leave a collective together. In a Tree before NCCL "
      "2.31 "
      "some stop early, and would look late; NCCL_INSPECTOR_DUMP_VERBOSE=1 gives times");
  return {.true_stops = true, .gaps = timely};
}

}  // namespace nccl_skew
