#include "nccl_calls.h"

#include <set>

#include "text/format.h"

namespace nccl_skew {

void NcclCalls::add(std::int64_t thread, Stretch time, std::string_view name, const Payload& payload) {
  const auto communicator = payload.number("NCCL communicator ID");
  if (!name.starts_with("nccl") || !communicator || *communicator == 0) return;
  if (name.starts_with("ncclComm")) {
    const Place place{payload.small("Rank"), payload.small("No. of ranks")};
    if (place.position >= 0 && place.position < place.size)
      places_[{*communicator, process_of(thread), payload.small("CUDA device")}] = place;
    return;
  }
  const Function function =
      name == "ncclAlltoAll" ? Function::kAllToAll : function_named(std::string(name.substr(4)).c_str());
  if (function != Function::kUnknown)
    calls_[thread].push_back({time, *communicator, function, payload.small("Peer rank"),
                              payload.number("Message size [bytes]").value_or(0)});
}

// The calls of a group are launched together, a kernel for each communicator.
void NcclCalls::describe(std::span<const Range> calls, const Launch& launch) const {
  Kernel& kernel = *launch.kernel;
  const auto place_of = [&](const Range& call) {
    return value_at(places_, std::tuple(call.communicator, process_of(launch.thread), launch.device))
        .value_or(call.place);
  };
  std::vector<Range> own(calls.begin(), calls.end());
  const auto ambiguous = [&] {
    return std::ranges::any_of(own, [&](const Range& call) { return call.communicator != own.front().communicator; });
  };
  // One of a single rank launches nothing.
  std::erase_if(own, [&](const Range& call) { return place_of(call).size == 1; });
  if (own.empty() || ambiguous()) return;
  const Range& call = own.front();
  kernel.group_id = call.communicator;
  kernel.group = format_id(call.communicator);
  // One thread may drive several GPUs.
  if (std::ranges::all_of(own, [&](const Range& other) { return place_of(other) == place_of(call); }))
    std::tie(kernel.position, kernel.group_size) = std::pair(place_of(call).position, place_of(call).size);
  if (std::ranges::any_of(own, [&](const Range& other) { return other.function != call.function; })) return;
  if (own.size() == 1 || !is_message(call.function)) kernel.function = call.function;
  kernel.sequence = call.sequence;
  if (own.size() == 1) std::tie(kernel.peer, kernel.bytes) = std::pair(call.peer, call.bytes);
}

void NcclCalls::name_groups(std::vector<Launch> launches) {
  constexpr std::ptrdiff_t kLargestGroup = 1 << 14;
  for (auto& [thread, calls] : calls_) std::ranges::sort(calls, {}, [](const Range& call) { return call.time.begin; });
  // A communicator that does not block is launched by a thread of NCCL's.
  std::map<std::int64_t, std::set<std::int64_t>> callers;
  for (const auto& [thread, calls] : calls_) callers[process_of(thread)].insert(thread);
  for (Launch& launch : launches) {
    const auto& threads = callers[process_of(launch.thread)];
    if (threads.size() == 1) launch.thread = *threads.begin();
  }
  std::ranges::sort(launches, {}, &Launch::time);
  std::map<std::int64_t, std::pair<std::ptrdiff_t, std::ptrdiff_t>> batches;  // each thread's latest calls
  for (const Launch& launch : launches) {
    const std::vector<Range>& calls = calls_[launch.thread];
    const std::ptrdiff_t made =
        std::ranges::upper_bound(calls, launch.time, {}, [](const Range& c) { return c.time.begin; }) - calls.begin();
    auto& [first, end] = batches[launch.thread];
    if (made > end) std::tie(first, end) = std::pair(launch.time <= calls[made - 1].time.end ? made - 1 : end, made);
    if (end - first <= kLargestGroup) describe({calls.begin() + first, calls.begin() + end}, launch);
  }
}

}  // namespace nccl_skew
