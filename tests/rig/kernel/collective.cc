#include <algorithm>
#include <deque>

#include "gpu/library.h"
#include "kernel/work.h"
#include "support.h"

namespace rig {
namespace {

using Bytes = std::int64_t;
using Connections = std::vector<Connection*>;

class Collective {
 public:
  Collective(const Channel& channel, char* work, const Function& function);
  void run_tree(const std::function<void()>& thread0_done);
  void run_ring();

 private:
  Connections open(const int* peers, int count, Connection::Direction direction);
  void relay(const Connections& from, const char* local, char* keep, const Connections& to, Bytes bytes);
  void ring_all_reduce(Bytes at, const Connections& previous, const Connections& next);

  Channel channel_;
  Function function_;
  Element element_;
  int size_;
  int rank_;
  int root_;
  char* input_;
  char* output_;
  Bytes total_ = 0;  // of one rank's buffer
  Bytes begin_ = 0;  // this channel's share of it
  Bytes end_ = 0;
  Bytes chunk_ = 0;
  int slices_;  // the proxy expects this many for each chunk, even empty ones
  std::deque<Connection> connections_;
  std::vector<char> sum_;
  std::vector<char> incoming_;
};

Collective::Collective(const Channel& channel, char* work, const Function& function)
    : channel_(channel),
      function_(function),
      element_(element_of(function)),
      size_(*FIELD("Comm.nRanks").in<int>(channel.communicator)),
      rank_(*FIELD("Comm.rank").in<int>(channel.communicator)),
      root_(static_cast<int>(FIELD("Coll.root").read(work))),
      input_(*FIELD("Coll.sendbuff").in<char*>(work)),
      output_(*FIELD("Coll.recvbuff").in<char*>(work)),
      slices_(function.protocol == kSimple && function.algorithm == kRing && function.pattern != Pattern::kBroadcast &&
                      function.pattern != Pattern::kReduce
                  ? 2
                  : 1) {
  const auto read = [&](const Field& field) { return static_cast<Bytes>(field.read(work)); };
  const Bytes low = read(FIELD("Coll.channelLo"));
  const Bytes high = read(FIELD("Coll.channelHi"));
  const auto pick = [&](Bytes first, Bytes middle, Bytes last) {
    return channel.id == low ? first : channel.id == high ? last : middle;
  };
  const Bytes first = read(FIELD("Coll.cbd.countLo")) * element_.width;
  const Bytes middle = read(FIELD("Coll.cbd.countMid")) * element_.width;
  const Bytes last = read(FIELD("Coll.cbd.countHi")) * element_.width;
  total_ = first + middle * (high - low - 1) + last;
  begin_ = channel.id == low ? 0 : first + middle * (channel.id - low - 1);
  end_ = begin_ + pick(first, middle, last);
  chunk_ = (function.protocol == kLl ? 16 : 512) * pick(read(FIELD("Coll.cbd.chunkGrainsLo")),
                                                        read(FIELD("Coll.cbd.chunkGrainsMid")),
                                                        read(FIELD("Coll.cbd.chunkGrainsHi")));
}

Connections Collective::open(const int* peers, int count, Connection::Direction direction) {
  Connections opened;
  for (int i = 0; i < count && peers[i] >= 0; ++i) {
    opened.push_back(&connections_.emplace_back(channel_, peers[i], direction, 0, function_.protocol, slices_));
  }
  return opened;
}

// Adds `local` and whatever arrives on `from`, and delivers the sum to `keep` and `to`.
void Collective::relay(const Connections& from, const char* local, char* keep, const Connections& to, Bytes bytes) {
  bytes = std::max<Bytes>(bytes, 0);
  const Bytes smallest = FIELD("Comm.buffSizes").in<int>(channel_.communicator)[kSimple] / kSlots * slices_ / 32;
  const Bytes slice = std::max(round_up(ceil_div(bytes, slices_), Bytes{16} * element_.width), smallest);
  for (int i = 0; i < slices_; ++i) {
    const Bytes at = std::min(i * slice, bytes);
    const Bytes size = std::min(slice, bytes - at);
    sum_.resize(size);
    incoming_.resize(size);
    bool filled = local != nullptr;
    if (filled) std::copy_n(local + at, size, sum_.data());
    for (Connection* source : from) {
      source->receive(filled ? incoming_.data() : sum_.data(), size);
      if (filled) element_.add(sum_.data(), incoming_.data(), size);
      filled = true;
    }
    if (keep != nullptr) std::copy_n(sum_.data(), size, keep + at);
    for (Connection* target : to) target->send(sum_.data(), size);
  }
}

// All the way up, then all the way down.
void Collective::run_tree(const std::function<void()>& thread0_done) {
  const int* up = FIELD("Channel.tree.up").in<int>(channel_.state);
  const int* down = FIELD("Channel.tree.down").in<int>(channel_.state);
  const bool root = *up < 0;
  const Connections from_children = open(down, 3, Connection::kReceive);
  const Connections to_children = open(down, 3, Connection::kSend);
  const Connections from_parent = open(up, 1, Connection::kReceive);
  const Connections to_parent = open(up, 1, Connection::kSend);
  for (Bytes at = begin_; at < end_; at += chunk_) {
    relay(from_children, input_ + at, root ? output_ + at : nullptr, to_parent, std::min(chunk_, end_ - at));
  }
  if (!root) thread0_done();
  for (Bytes at = begin_; at < end_; at += chunk_) {
    relay(from_parent, root ? output_ + at : nullptr, output_ + at, to_children, std::min(chunk_, end_ - at));
  }
}

// n - 1 hops that reduce, then n - 1 that distribute.
void Collective::ring_all_reduce(Bytes at, const Connections& previous, const Connections& next) {
  const int n = size_;
  const int position = *FIELD("Channel.ring.index").in<int>(channel_.state);
  const Bytes piece = std::min(chunk_, round_up(ceil_div(end_ - at, n), 16));
  for (int hop = 0; hop < 2 * n - 1; ++hop) {
    const Bytes from = at + (position + 2 * n - 1 - hop) % n * piece;
    relay(hop > 0 ? previous : Connections(), hop < n ? input_ + from : nullptr,
          hop >= n - 1 ? output_ + from : nullptr, hop < 2 * n - 2 ? next : Connections(),
          std::min(piece, end_ - from));
  }
}

void Collective::run_ring() {
  const int n = size_;
  const Connections none;
  const Connections previous = open(FIELD("Channel.ring.prev").in<int>(channel_.state), 1, Connection::kReceive);
  const Connections next = open(FIELD("Channel.ring.next").in<int>(channel_.state), 1, Connection::kSend);
  const int* order = *FIELD("Channel.ring.userRanks").in<int*>(channel_.state);  // starts at this rank
  const bool root = rank_ == root_;
  for (Bytes at = begin_; at < end_; at += function_.pattern == Pattern::kAllReduce ? n * chunk_ : chunk_) {
    const Bytes size = std::min(chunk_, end_ - at);
    switch (function_.pattern) {
      case Pattern::kAllReduce:
        ring_all_reduce(at, previous, next);
        break;
      case Pattern::kAllGather:
        for (int hop = 0; hop < n; ++hop) {
          relay(hop > 0 ? previous : none, hop > 0 ? nullptr : input_ + at,
                output_ + at + order[(n - hop) % n] * total_, hop < n - 1 ? next : none, size);
        }
        break;
      case Pattern::kReduceScatter:
        for (int hop = 0; hop < n; ++hop) {
          relay(hop > 0 ? previous : none, input_ + at + order[n - 1 - hop] * total_,
                hop == n - 1 ? output_ + at : nullptr, hop < n - 1 ? next : none, size);
        }
        break;
      case Pattern::kBroadcast:
        relay(root ? none : previous, root ? input_ + at : nullptr, output_ + at, order[1] == root_ ? none : next,
              size);
        break;
      default:
        relay(order[n - 1] == root_ ? none : previous, input_ + at, root ? output_ + at : nullptr, root ? none : next,
              size);
    }
  }
}

}  // namespace

void run_collective(const Channel& channel, char* work, const Function& function,
                    const std::function<void()>& thread0_done) {
  if (function.protocol == kLl128 || function.algorithm > kRing)
    die("only Ring and Tree with Simple and LL are emulated");
  if (FIELD("Coll.regUsed").read(work) != 0 || FIELD("Coll.netRegUsed").read(work) != 0)
    die("registered buffers are not emulated");
  Collective collective(channel, work, function);
  if (function.algorithm == kTree) {
    collective.run_tree(thread0_done);
  } else {
    collective.run_ring();
  }
}

}  // namespace rig
