#include "replay.h"

#if defined(NCCL_SKEW_HAS_NVTX) && __has_include(<nvtx3/nvToolsExtSemanticsTime.h>)
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <nvtx3/nvToolsExtSemanticsTime.h>

#include <algorithm>
#include <cstddef>
#include <thread>
#include <unordered_map>

namespace nccl_skew::exporting {
namespace {

struct Payload {
  std::int64_t begin;
  std::int64_t end;
  nvtxStringHandle_t text;  // only a registered string reaches nsys's exports
  std::uint32_t colour;
};

std::uint64_t register_schema(nvtxDomainHandle_t domain, bool mark) {
  static constexpr nvtxSemanticsTime_t kClock{
      {sizeof(nvtxSemanticsTime_t), NVTX_SEMANTIC_ID_TIME_V1, NVTX_TIME_SEMANTIC_VERSION, nullptr},
      NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC_RAW};
  const auto time = [](std::uint64_t role, const char* name, std::size_t offset) {
    return nvtxPayloadSchemaEntry_t{.flags = NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP | role,
                                    .type = NVTX_PAYLOAD_ENTRY_TYPE_INT64,
                                    .name = name,
                                    .offset = offset,
                                    .semantics = &kClock.header};
  };
  std::vector entries{time(mark ? NVTX_PAYLOAD_ENTRY_FLAG_MARK : NVTX_PAYLOAD_ENTRY_FLAG_RANGE_BEGIN, "begin",
                           offsetof(Payload, begin))};
  if (!mark) entries.push_back(time(NVTX_PAYLOAD_ENTRY_FLAG_RANGE_END, "end", offsetof(Payload, end)));
  entries.push_back({.flags = NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE,
                     .type = NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE,
                     .name = "name",
                     .offset = offsetof(Payload, text)});
  entries.push_back({.type = NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB, .name = "color", .offset = offsetof(Payload, colour)});

  nvtxPayloadSchemaAttr_t schema{};
  schema.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_FLAGS |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE;
  schema.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC;
  schema.flags = mark ? NVTX_PAYLOAD_SCHEMA_FLAG_MARK : NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSHPOP;
  schema.entries = entries.data();
  schema.numEntries = entries.size();
  schema.payloadStaticSize = sizeof(Payload);
  return nvtxPayloadSchemaRegister(domain, &schema);
}

class Player {
 public:
  explicit Player(Nanos shift) : shift_(shift) {}

  void play(const NvtxtRow& row) {
    auto [process, fresh] = processes_.try_emplace(row.process);
    if (fresh) process->second = register_scope(row.process, NVTX_SCOPE_ROOT);
    const std::uint64_t scope = register_scope(row.name, process->second);
    submit(row.ranges, ranges_, scope);
    submit(row.marks, marks_, scope);
  }

 private:
  // A slash divides a scope's path, and brackets name a device.
  std::uint64_t register_scope(const std::string& name, std::uint64_t parent) const {
    std::string path;
    for (const char c : name)
      path += std::string_view("/\\[]").find(c) != std::string_view::npos ? std::string{'\\', c} : std::string{c};
    const nvtxScopeAttr_t scope{sizeof scope, path.c_str(), parent, NVTX_SCOPE_NONE};
    return nvtxScopeRegister(domain_, &scope);
  }

  void submit(const std::vector<NvtxtRange>& ranges, std::uint64_t schema, std::uint64_t scope) {
    constexpr std::size_t kBatch = 1024;
    std::vector<Payload> payloads;
    for (const NvtxtRange& range : ranges) {
      auto [text, fresh] = texts_.try_emplace(range.text);
      if (fresh) text->second = nvtxDomainRegisterStringA(domain_, range.text.c_str());
      payloads.push_back({range.begin + shift_, range.end + shift_, text->second, range.colour});
    }
    std::ranges::stable_sort(payloads, {}, &Payload::begin);
    for (std::size_t first = 0; first < payloads.size(); first += kBatch) {
      nvtxEventBatch_t batch{};
      batch.eventSchemaId = schema;
      batch.size = std::min(kBatch, payloads.size() - first) * sizeof(Payload);
      batch.events = &payloads[first];
      batch.scope = scope;
      nvtxEventBatchSubmit(domain_, &batch);
    }
  }

  Nanos shift_;
  nvtxDomainHandle_t domain_ = nvtxDomainCreateA("nccl-skew");
  std::uint64_t ranges_ = register_schema(domain_, false);
  std::uint64_t marks_ = register_schema(domain_, true);
  std::unordered_map<std::string_view, nvtxStringHandle_t> texts_;
  std::unordered_map<std::string_view, std::uint64_t> processes_;
};

}  // namespace

bool can_replay() { return true; }

void replay(const std::vector<NvtxtRow>& rows) {
  constexpr Nanos kMargin = 50 * kMillisecond;
  Nanos begin = kMaxTime;
  Nanos end = 0;
  for (const NvtxtRow& row : rows) {
    for (const auto* list : {&row.ranges, &row.marks}) {
      for (const NvtxtRange& range : *list) {
        begin = std::min(begin, range.begin);
        end = std::max(end, range.end);
      }
    }
  }
  nvtxInitialize(nullptr);
  const Nanos shift = raw_now().ns + kMargin - begin;
  Player player(shift);
  for (const NvtxtRow& row : rows) player.play(row);
  while (raw_now().ns < end + shift + kMargin) std::this_thread::sleep_for(std::chrono::nanoseconds(kMargin));
}

}  // namespace nccl_skew::exporting
#else
namespace nccl_skew::exporting {

bool can_replay() { return false; }
void replay(const std::vector<NvtxtRow>& /*rows*/) {}

}  // namespace nccl_skew::exporting
#endif
