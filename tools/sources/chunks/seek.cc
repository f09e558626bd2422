#include "seek.h"

#include <utility>

namespace nccl_skew {
namespace {

constexpr std::uint64_t kNear = 4096;  // bytes, which are quicker walked than bisected

std::optional<SeekPoint> next_seek_point(ChunkCursor& cursor) {
  while (const trace::ChunkHeader* header = cursor.peek()) {
    if (header->section != trace::Section::kClocks) {
      cursor.skip();
      continue;
    }
    SeekPoint found{.header = *header};
    bool has_heartbeat = false;
    const bool sound = cursor.read([&](const trace::Record& record) {
      const auto* clock = std::get_if<trace::ClockSample>(&record);
      if (clock != nullptr && clock->source == trace::ClockSource::kSystem) found.system_clock = *clock;
      if (const auto* heartbeat = std::get_if<trace::Heartbeat>(&record)) {
        found.heartbeat = *heartbeat;
        has_heartbeat = true;
      }
    });
    found.next = cursor.offset();
    if (has_heartbeat && sound) return found;
  }
  return std::nullopt;
}

void bisect_identities(const Extent& extent, std::uint64_t before, std::uint64_t after, std::vector<Extent>& found) {
  if (before == after || extent.end <= extent.begin) return;
  const std::uint64_t span = extent.end - extent.begin;
  const auto middle =
      span > kNear ? first_seek_point({extent.path, extent.begin + span / 2, extent.end}) : std::nullopt;
  if (!middle || middle->next > extent.end - span / 4) return found.push_back(extent);
  bisect_identities({extent.path, extent.begin, middle->next}, before, middle->heartbeat.identity_chunks, found);
  bisect_identities({extent.path, middle->next, extent.end}, middle->heartbeat.identity_chunks, after, found);
}

}  // namespace

std::optional<SeekPoint> first_seek_point(const Extent& extent) {
  ChunkCursor cursor(extent.path, extent.begin, extent.end);
  return cursor.find_chunk() ? next_seek_point(cursor) : std::nullopt;
}

std::optional<SeekPoint> last_seek_point(const Extent& extent) {
  std::optional<SeekPoint> last;
  for (std::uint64_t end = extent.end, span = kNear; !last && end > extent.begin; span *= 2) {
    const std::uint64_t begin = end - std::min(span, end - extent.begin);
    ChunkCursor cursor(extent.path, begin, std::exchange(end, begin));
    if (!cursor.find_chunk()) continue;
    while (auto point = next_seek_point(cursor)) last = point;
  }
  return last;
}

std::uint64_t seek(const Extent& extent, const std::function<bool(const SeekPoint&)>& reached) {
  std::uint64_t low = extent.begin;
  for (std::uint64_t high = extent.end; high > low + kNear;) {
    const std::uint64_t middle = low + (high - low) / 2;
    const auto point = first_seek_point({extent.path, middle, high});
    if (point && !reached(*point)) {
      low = point->next;
    } else {
      high = middle;
    }
  }
  ChunkCursor cursor(extent.path, low, extent.end);
  for (auto point = next_seek_point(cursor); point && !reached(*point); point = next_seek_point(cursor))
    low = point->next;
  return low;
}

std::vector<Extent> find_identities(const Extent& extent, const SeekPoint& first, const SeekPoint& last) {
  if (first.heartbeat.identity_chunks == 0) return {extent};  // an older writer's
  std::vector<Extent> found{{extent.path, extent.begin, first.next}};
  bisect_identities({extent.path, first.next, last.next}, first.heartbeat.identity_chunks,
                    last.heartbeat.identity_chunks, found);
  found.push_back({extent.path, last.next, extent.end});
  return found;
}

}  // namespace nccl_skew
