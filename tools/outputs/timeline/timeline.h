// Lays a job out in rows, a segment at a time: for each rank its collectives, their phases and what it sent.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "cut.h"
#include "pieces.h"

namespace nccl_skew::exporting {

class Timeline {
 public:
  // `place` turns job time into the viewer's, and keeps the order of times.
  Timeline(const Job& job, const Cut& cut, std::function<Nanos(Nanos)> place, Viewer& viewer);

  void observe(const Segment& segment, const Alignment& alignment);
  void add_findings(const Report& report);

  std::uint64_t events() const { return events_; }
  std::uint64_t crowded_out() const { return crowded_out_; }
  // Of what has been drawn, in job time.
  std::optional<Stretch> span() const { return span_; }

 private:
  // Ranges that overlap go on further lanes of their track.
  struct Track {
    const char* suffix;
    std::uint32_t first_slot;
  };
  static constexpr Track kCollectives{"", 0};
  static constexpr Track kPhases{" phases", 60};
  static constexpr Track kSends{" sends", 70};
  static constexpr Track kSetAside{" set aside", 90};
  static constexpr Track kSkew{" arrival skew", 99};
  static constexpr std::uint32_t kSlots = 100;

  struct Arrows {
    std::map<const Call*, std::vector<std::uint64_t>> from;
    std::map<const Call*, std::uint64_t> to;
    std::set<const Call*> culprits;
  };

  std::uint32_t process_of(Index host);
  Row row_of(Index rank, Track track, std::uint32_t lane);
  std::optional<Row> find_lane(Index rank, Track track, std::uint32_t lanes, Stretch span);
  void push(Row row, Nanos time, const Event& event);
  void mark(Row row, Nanos time, const Event& event);
  void draw(Row row, const Piece& piece, const std::vector<Piece>& inside = {});
  void widen(Nanos time);

  void plan_arrows(const Operation& operation, Arrows& arrows);
  void draw_call(const Operation& operation, const Call& call, Arrows& arrows);
  void draw_sends(const Segment& segment, const std::vector<bool>& kept);
  void draw_offsets(const Alignment& alignment);

  const Job& job_;
  const Cut& cut_;
  std::function<Nanos(Nanos)> place_;
  Viewer& viewer_;
  std::vector<std::uint32_t> seats_;  // each rank's place among its host's
  std::set<std::uint32_t> named_processes_;
  std::map<Row, Nanos> busy_until_;  // of the rows that have been named
  std::optional<Stretch> span_;
  std::uint64_t arrows_ = 0;
  std::uint64_t events_ = 0;
  std::uint64_t crowded_out_ = 0;
};

}  // namespace nccl_skew::exporting
