// Says which operation of a diverted communicator each stamp in its rings belongs to.
//
// On a channel, stamped works come in the order of the operations that use it. The rings also hold works that no
// operation claims, such as the empty part of a message. Kernels run one after another, so a work that began before the
// previous kernel ended is one of those. Where the order cannot be followed, no more stamps are given out.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "nccl_skew/vocabulary.h"
#include "rings/cursor.h"

namespace nccl_skew::plugin {

// The communicator's unstamped works before an operation, as far as its calls tell.
struct Holes {
  std::uint32_t count = 0;  // at most, on any channel, since the communicator began
  bool replayed = false;    // a graph may add any number
  bool garbled = false;     // broadcasts from several roots were fused, and such a kernel stamps at random
  std::uint32_t gaps = 0;   // between bursts, which are long runs of them
};

// An operation, and the channels that NCCL has named for it.
struct Claim {
  struct Place {
    std::uint8_t channel = 0;
    std::uint8_t slot = 0;    // that NCCL polled; a send and a receive that are one work have the same
    std::uint64_t count = 0;  // of its work, once that is known
    bool over = false;
  };
  std::uint64_t ordinal = 0;
  std::uint64_t serial = 0;
  std::uint64_t batch = 0;
  Function function = Function::kUnknown;
  RawTime not_before;
  Holes holes;
  std::vector<Place> places;
};

class Pairing {
 public:
  class Sink {
   public:
    virtual ~Sink() = default;
    virtual void stamp(std::uint64_t serial, const RingStamp& stamp) = 0;
    virtual void miss(std::uint64_t serial) = 0;  // not all of its stamps will come
  };

  // In any order.
  void add(Claim claim);
  void add(const RingStamp& stamp);
  // `first` is the first ordinal to be claimed, and `polled` the last stamp that NCCL itself gave for those before.
  void begin(std::uint64_t first, GpuTime polled);
  void pair(Sink& sink);
  // For each flush. It gives up on an operation that is never claimed, as when its events were dropped.
  void checkpoint();
  void give_up() { lost_ = true; }

  bool begun() const { return next_ != 0; }
  bool lost() const { return lost_; }
  // The ordinal up to which all is paired.
  std::uint64_t settled() const { return ready_.empty() ? next_ - 1 : ready_.front().ordinal - 1; }

 private:
  struct Lane {
    std::deque<RingStamp> starts;
    std::deque<RingStamp> stops;
    std::uint32_t holes = 0;  // before the last operation that took a work here
    std::uint32_t gaps = 0;
    bool used = false;
    // The last send, whose work the next operation may share.
    std::uint64_t send = 0;
    std::uint8_t send_slot = 0;
    RingStamp send_start;
  };
  void next_kernel(std::uint64_t batch);
  void try_to_recover(const Holes& holes);
  const RingStamp* take_start(const Claim& claim, Claim::Place& place);
  void advance(const Claim& claim, Claim::Place& place, Sink& sink);

  std::map<std::uint64_t, Claim> early_;  // by ordinal
  std::deque<Claim> ready_;
  std::vector<Lane> lanes_;
  std::uint64_t next_ = 0;
  std::uint64_t batch_ = 0;
  GpuTime earliest_;  // that a work of this kernel can start
  GpuTime last_stop_;
  RingStamp taken_;
  int stalled_ = 0;  // checkpoints
  bool lost_ = false;
  // When a burst's first stamps were overwritten, the order is taken up again at a later burst.
  Holes last_;  // of the previous kernel
  bool adrift_ = false;
  bool recovering_ = false;  // with this kernel
};

}  // namespace nccl_skew::plugin
