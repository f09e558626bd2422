// Follows SyncE's quality level from hop to hop, in synce4l's logs and in captures of ESMC.
//
// Input: what each port announces. Finding: the most upstream port whose level fell, and any whose chain of clocks
// keeps growing, which is a loop.
#pragma once

#include <map>
#include <vector>

#include "levels.h"
#include "timesync/series/series.h"

namespace nccl_skew::timesync {

class QualityLevels {
 public:
  static bool is_capture(std::string_view head);
  // pcap or pcapng. Says whether it has any ESMC. Throws Error, without the file's name.
  bool read_capture(const std::string& path);
  // Says whether the message is one of synce4l's about a level.
  bool read_message(const std::string& host, WallTime at, std::string_view message);

  void move_to(Gathered& gathered);

 private:
  struct Sender {
    std::string host;
    bool heard = false;  // it is the neighbour of a port of that host
    std::string_view best;
    std::string_view last;
    std::string_view worst;  // since its best
    std::optional<int> depth;
    WallTime since;
    WallTime fell;
    WallTime until;
    int count = 0;  // of the clocks in its chain
    int rises = 0;
    WallTime first_rise;
  };
  Sender& announce(const std::string& name, WallTime at, std::string_view level);
  void read_frame(WallTime at, unsigned link_type, std::string_view frame, std::map<std::string, WallTime>& seen);
  void find_low_start(std::vector<TimeFinding>& findings) const;
  void find_fall(std::vector<TimeFinding>& findings) const;

  std::map<std::string, Sender> senders_;
  std::vector<std::string> unsupplied_;  // captures in which every sender says only DNU
};

}  // namespace nccl_skew::timesync
