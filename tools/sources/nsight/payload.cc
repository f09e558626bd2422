#include "payload.h"

#include <simdjson.h>

#include "model/job.h"

namespace nccl_skew {

namespace {

// Nsight writes a number as one, or as text.
std::optional<std::uint64_t> number_in(simdjson::dom::element value) {
  if (value.is_uint64()) return value.get_uint64().value();
  if (value.is_int64()) return static_cast<std::uint64_t>(value.get_int64().value());
  if (!value.is_string()) return std::nullopt;
  char* end = nullptr;
  const char* text = value.get_c_str();
  const std::uint64_t number = std::strtoull(text, &end, 0);
  return only_if(end != text && *end == 0, number);
}

}  // namespace

Payload::Payload(const std::string& json) {
  thread_local simdjson::dom::parser parser;
  std::vector<simdjson::dom::element> pending(1);
  if (parser.parse(json).get(pending.front()) != simdjson::SUCCESS) return;
  while (!pending.empty()) {
    const simdjson::dom::element value = pending.back();
    pending.pop_back();
    if (simdjson::dom::array items; value.get(items) == simdjson::SUCCESS) {
      for (const simdjson::dom::element item : items) pending.push_back(item);
    } else if (simdjson::dom::object members; value.get(members) == simdjson::SUCCESS) {
      for (const auto [key, member] : members) {
        const auto number = number_in(member);
        number ? void(numbers_.emplace(key, *number)) : pending.push_back(member);
      }
    }
  }
}

std::int64_t Payload::small(std::string_view key) const {
  const std::uint64_t value = number(key).value_or(kMaxRanks);
  return value < kMaxRanks ? static_cast<std::int64_t>(value) : -1;
}

}  // namespace nccl_skew
