// An NVTX range's payloads, as nsys exports them in JSON.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "util/lists.h"

namespace nccl_skew {

class Payload {
 public:
  // Several payloads, and nested ones, are merged. One that is no JSON is empty.
  explicit Payload(const std::string& json);

  bool has(std::string_view key) const { return numbers_.contains(key); }
  std::optional<std::uint64_t> number(std::string_view key) const { return value_at(numbers_, key); }
  // A rank or a number of ranks; else -1.
  std::int64_t small(std::string_view key) const;

 private:
  std::map<std::string, std::uint64_t, std::less<>> numbers_;
};

}  // namespace nccl_skew
