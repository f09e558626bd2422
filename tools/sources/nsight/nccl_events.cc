#include "nccl_events.h"

#include "text/format.h"

namespace nccl_skew {

const std::string& NcclEvents::text(const Payload& payload, std::string_view key) {
  const std::uint64_t id = payload.number(key).value_or(0);
  const auto [found, fresh] = texts_.try_emplace(id);
  if (fresh && payload.has(key)) found->second = strings_(id).substr(0, 256);
  return found->second;
}

void NcclEvents::add(std::int64_t thread, Stretch time, std::string_view name, const Payload& payload) {
  const std::uint64_t communicator = payload.number("Hash").value_or(0);
  const NcclCalls::Place place{payload.small("Rank"), payload.small("NumRanks")};
  if (communicator == 0 || !payload.has("ApiId") || place.position < 0 || place.position >= place.size) return;
  if (const std::string& given = text(payload, "Name"); given != "(undefined)") names_[format_id(communicator)] = given;

  const auto key = [&](std::uint64_t replay) {
    return std::tuple(process_of(thread), communicator, place.position, payload.number("ApiId").value_or(0), replay);
  };
  Operation* operation = &operations_[key(0)];
  const bool called = payload.has("ApiGroupId");
  if (!called && operation->captured) operation = &operations_[key(payload.number("GroupId").value_or(0))];
  NcclCalls::Range& call = operation->call;
  std::tie(call.communicator, call.place) = std::tie(communicator, place);
  if (called) {
    operation->thread = thread;
    operation->captured = payload.number("GraphCaptured").value_or(0) != 0;
    call.time = time;
  } else if (payload.has("ChannelId")) {
    operation->channels = {std::min(operation->channels.begin, time.begin),
                           std::max(operation->channels.end, time.end)};
  } else {
    operation->enqueued = time.begin;
  }
  // An all-to-all is called once, and enqueued as many sends and receives.
  if (!called && call.function == Function::kAllToAll) return;
  const std::string function = payload.has("Function") ? text(payload, "Function") : std::string(name);
  call.function = function == "AlltoAll" ? Function::kAllToAll : function_named(function.c_str());
  call.bytes = payload.number("Count").value_or(0) * element_bytes(text(payload, "Datatype").c_str());
  if (payload.has("Peer")) call.peer = payload.small("Peer");
  if (payload.has("SeqNumber")) call.sequence = payload.number("SeqNumber");
}

void NcclEvents::give_calls(NcclCalls& calls) const {
  std::map<std::int64_t, std::vector<NcclCalls::Range>> by_thread;
  for (const auto& [key, operation] : operations_) {
    if (operation.call.time.end != 0 && !operation.captured) by_thread[operation.thread].push_back(operation.call);
  }
  for (auto& [thread, ranges] : by_thread) calls.replace(thread, std::move(ranges));
}

std::vector<Capture> NcclEvents::captures() const {
  const auto on_gpu = [](const Operation& operation) { return operation.channels.begin <= operation.channels.end; };
  const bool stamped = std::ranges::any_of(operations_, [&](const auto& one) { return on_gpu(one.second); });
  std::map<std::pair<std::int64_t, std::uint64_t>, std::map<std::int64_t, std::int64_t>> devices;  // of each rank held
  std::map<std::pair<std::int64_t, std::int64_t>, Capture> gpus;
  for (const auto& [key, operation] : operations_) {
    const NcclCalls::Range& call = operation.call;
    if (stamped ? !on_gpu(operation) : operation.enqueued == 0) continue;
    auto& held = devices[{std::get<0>(key), call.communicator}];
    const std::int64_t device = held.try_emplace(call.place.position, held.size()).first->second;
    Capture& capture = gpus[{std::get<0>(key), device}];
    std::tie(capture.pid, capture.device) = std::pair(std::get<0>(key), device);
    capture.timing = stamped ? TimesKnown::kSighted : TimesKnown::kLaunches;
    capture.kernels.push_back({.start = stamped ? operation.channels.begin : operation.enqueued,
                               .end = stamped ? operation.channels.end : operation.enqueued,
                               .launched = call.time.begin,
                               .function = call.function,
                               .group = format_id(call.communicator),
                               .group_id = call.communicator,
                               .group_size = call.place.size,
                               .position = call.place.position,
                               .peer = call.peer,
                               .sequence = call.sequence,
                               .bytes = call.bytes});
  }
  return values_of(std::move(gpus));
}

}  // namespace nccl_skew
