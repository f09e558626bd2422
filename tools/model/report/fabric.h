// The job's links over time, and the switch ports that slowed them.
#pragma once

#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/job.h"
#include "util/numbers.h"

namespace nccl_skew {

// In bins of equal length.
struct LinkSeries {
  struct Cell {
    float messages = 0;  // that were timed, and of which the next three are
    float time = 0;
    float sound = 0;  // what they would have taken on a sound link
    float worst = 0;  // one message's excess
    float bytes = 0;  // of all messages, as estimated from those
    // The least by which an awaited message took longer than the quickest on a sound link. NaN if none was awaited.
    float delay = std::numeric_limits<float>::quiet_NaN();

    void add(const Cell& more) {
      *this = {messages + more.messages,    time + more.time,   sound + more.sound,
               std::max(worst, more.worst), bytes + more.bytes, std::fmin(delay, more.delay)};
    }
    bool timed() const { return sound > 0; }
    double slowness() const { return time / sound; }
  };
  Nanos begin = 0;
  Nanos width = 0;
  std::size_t bins = 0;
  std::map<Link, std::vector<Cell>> links;

  Nanos start_of(std::size_t bin) const { return begin + static_cast<Nanos>(bin) * width; }
};

enum class PortCause : std::uint8_t {
  kEcmpCollision,
  kNoisyNeighbour,
  kMicroburst,
  kOversubscribed,
  kCongestion,  // and it is not known whose traffic that was
  kPaused,
  kBadCable,
  kLossyPort,
};
const char* name_of(PortCause cause);

struct PortBlame {
  // Of the time in which it was in trouble. What the switch does not count is unknown.
  struct Evidence {
    std::optional<double> peak_queue_bytes;
    std::optional<double> discards;
    std::optional<double> errors;
    std::optional<double> ecn_marks;
    std::optional<double> pauses;
    std::optional<double> octets;
    std::optional<double> job_octets;    // the part of them that was this job's
    std::optional<double> spare_octets;  // of the least used port that its links could have taken instead
    double slowness = 0;                 // of its links' messages, against sound ones
    bool timed = false;                  // they were sound while it was
  };
  std::string switch_name;
  std::string interface;
  std::string queue;  // this and the next two may be empty
  std::string peer;
  std::string peer_interface;
  PortCause cause = PortCause::kCongestion;
  bool proven = false;
  std::vector<Link> links;  // whose data crosses it
  Nanos begin = 0;
  Nanos end = 0;
  Evidence evidence;
  std::string summary;
};

// The part of the fabric that is drawn.
struct FabricMap {
  struct Node {
    std::string name;
    int level = 0;  // 0 is a host
    bool guilty = false;
  };
  struct Cable {
    enum Light { kNone, kOnTheWay, kGuilty };
    Index lower = 0;
    Index upper = 0;
    Light light = kNone;
    std::string label;  // of a guilty one
  };
  std::vector<Node> nodes;
  std::vector<Cable> cables;
  std::size_t left_out = 0;  // nodes
};

}  // namespace nccl_skew
