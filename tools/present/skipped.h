#pragma once

#include "model/skipped.h"
#include "present/json_writer.h"

namespace nccl_skew {

inline void write_skipped(JsonWriter& json, const Skipped& skipped) {
  json.key("skipped").object([&] {
    for (std::size_t i = 0; i < skipped.counts.size(); ++i)
      json.field(name_of(static_cast<Skip>(i)), skipped.counts[i]);
  });
}

}  // namespace nccl_skew
