#include "nccl_calls.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <set>

namespace nccl_skew {
namespace {

// Nsight writes a number as one, or as text.
std::optional<std::uint64_t> number_at(simdjson::dom::element payload, std::string_view key) {
  simdjson::dom::element value;
  if (payload[key].get(value) != simdjson::SUCCESS) return std::nullopt;
  if (value.is_uint64()) return value.get_uint64().value();
  if (value.is_int64()) return static_cast<std::uint64_t>(value.get_int64().value());
  if (!value.is_string()) return std::nullopt;
  char* end = nullptr;
  const char* text = value.get_c_str();
  const std::uint64_t number = std::strtoull(text, &end, 0);
  return end != text && *end == 0 ? std::optional(number) : std::nullopt;
}

}  // namespace

void NcclCalls::add(std::int64_t thread, Stretch time, std::string_view name, const std::string& payload) {
  thread_local simdjson::dom::parser parser;
  simdjson::dom::element values;
  if (!name.starts_with("nccl") || parser.parse(payload).get(values) != simdjson::SUCCESS) return;
  const auto communicator = number_at(values, "NCCL communicator ID");
  if (!communicator || *communicator == 0) return;
  const auto small = [&](std::string_view key) {
    const std::uint64_t number = number_at(values, key).value_or(kMaxRanks);
    return number < kMaxRanks ? static_cast<std::int64_t>(number) : -1;
  };
  if (name.starts_with("ncclComm")) {
    const Place place{small("Rank"), small("No. of ranks")};
    if (place.position >= 0 && place.position < place.size)
      places_[{*communicator, process_of(thread), small("CUDA device")}] = place;
    return;
  }
  const Function function =
      name == "ncclAlltoAll" ? Function::kAllToAll : function_named(std::string(name.substr(4)).c_str());
  if (function != Function::kUnknown)
    calls_[thread].push_back(
        {time, *communicator, function, small("Peer rank"), number_at(values, "Message size [bytes]").value_or(0)});
}

// The calls of a group are launched together, a kernel for each communicator.
void NcclCalls::describe(std::span<const Range> calls, const Launch& launch) const {
  Kernel& kernel = *launch.kernel;
  const auto place_in = [&](std::uint64_t id) { return places_.find({id, process_of(launch.thread), launch.device}); };
  std::vector<Range> own(calls.begin(), calls.end());
  const auto ambiguous = [&] {
    return std::ranges::any_of(own, [&](const Range& call) { return call.communicator != own.front().communicator; });
  };
  // One of a single rank launches nothing.
  std::erase_if(own, [&](const Range& call) {
    const auto place = place_in(call.communicator);
    return place != places_.end() && place->second.size == 1;
  });
  if (own.empty() || ambiguous()) return;
  const Range& call = own.front();
  kernel.group_id = call.communicator;
  kernel.group = fmt::format("{:016x}", call.communicator);
  if (const auto place = place_in(call.communicator); place != places_.end())
    std::tie(kernel.position, kernel.group_size) = std::pair(place->second.position, place->second.size);
  if (std::ranges::any_of(own, [&](const Range& other) { return other.function != call.function; })) return;
  if (own.size() == 1 || !is_message(call.function)) kernel.function = call.function;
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
