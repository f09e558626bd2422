#include "kernel/kernel.h"

#include <sched.h>

#include <atomic>
#include <thread>
#include <utility>

#include "gpu/device.h"
#include "gpu/library.h"
#include "kernel/work.h"

namespace rig {
namespace {

class Block {
 public:
  Block(char* arguments, int index, int channel_id, int device)
      : arguments_(arguments),
        batch_(arguments + FIELD("Args").size() + index * FIELD("Batch").size()),
        device_(device) {
    char* communicator = *FIELD("Args.comm").in<char*>(arguments);
    channel_ = {communicator, *FIELD("Comm.channels").in<char*>(communicator) + channel_id * FIELD("Channel").size(),
                channel_id};
  }

  // As on a GPU, all works of a batch are stamped before the batch starts and after it ends.
  void run() {
    while (batch_ != nullptr && !channel_.aborted()) {
      const Function function = decode_function(static_cast<int>(FIELD("Batch.funcId").read(batch_)));
      messages_ = function.pattern == Pattern::kSendRecv;
      read_batch();
      stopped_ = false;
      begun_ = globaltimer(device_);
      stamp(FIELD("Comm.workStarted"));
      if (messages_) {
        run_messages();
      } else {
        run_collectives(function);
      }
      stamp_stop();
      *FIELD("Channel.workCounter").in<std::uint64_t>(channel_.state) += works_.size();
    }
  }

 private:
  void read_batch() {
    const std::size_t size = (messages_                                   ? FIELD("P2p")
                              : FIELD("Batch.workType").read(batch_) == 1 ? FIELD("Coll")
                                                                          : FIELD("CollReg"))
                                 .size();
    const bool inline_work = FIELD("Args.workStorageType").read(arguments_) == 0;
    works_.clear();
    for (bool extends = true; extends;) {
      for (std::size_t i = 0; i < 64; ++i) {
        if ((FIELD("Batch.offsetBitset").read(batch_) >> i & 1) == 0) continue;
        const auto at = static_cast<std::uint32_t>(FIELD("Batch.offsetBase").read(batch_) + i * size);
        works_.push_back(inline_work ? arguments_ + at
                                     : *FIELD("Args.workBuf").in<char*>(arguments_) +
                                           (at & FIELD("Args.workMask").read(arguments_)));
      }
      extends = FIELD("Batch.nextExtends").read(batch_) != 0;
      const std::uint64_t jump = FIELD("Batch.nextJump").read(batch_);
      batch_ = jump != 0 ? batch_ + jump * FIELD("Batch").size() : nullptr;
    }
  }

  void stamp(const Field& table) {
    struct Slot {
      std::uint64_t counter;
      std::uint64_t stamp;
    };
    static const bool stamps = has_field("Profiler");  // from 2.27
    if (!stamps) return;
    const std::size_t ring_bytes = FIELD("Profiler").size();
    auto* slots = reinterpret_cast<Slot*>(*table.in<char*>(channel_.communicator) + channel_.id * ring_bytes);
    std::uint64_t counter = FIELD("Channel.workCounter").read(channel_.state);
    for (char* work : works_) {
      Slot& slot = slots[++counter % (ring_bytes / sizeof(Slot))];
      if ((messages_ ? FIELD("P2p.profilerEnabled") : FIELD("Coll.profilerEnabled")).read(work) == 0) continue;
      slot.stamp = globaltimer(device_);
      std::atomic_ref(slot.counter).store(counter, std::memory_order_release);
    }
    sched_yield();  // a real GPU does not keep the polling thread off its core
  }

  void stamp_stop() {
    if (std::exchange(stopped_, true)) return;
    stamp_phases();
    stamp(FIELD("Comm.workCompleted"));
  }

  // Where the kernel has phases, NCCL waits for them before it reports a stop. The rig's has only the middle one.
  void stamp_phases() {
    static const bool phased = has_field("Comm.workPhases");
    if (!phased) return;
    constexpr std::size_t kRing = 64;
    const std::size_t ring_bytes = FIELD("Phases").size();
    char* ring = *FIELD("Comm.workPhases").in<char*>(channel_.communicator) + channel_.id * ring_bytes;
    const std::uint64_t first = FIELD("Channel.workCounter").read(channel_.state) + 1;
    for (std::uint64_t counter = first; counter < first + works_.size(); ++counter) {
      auto* slot = reinterpret_cast<std::uint64_t*>(ring + counter % kRing * (ring_bytes / kRing));
      slot[1] = slot[2] = begun_;
      slot[3] = slot[4] = globaltimer(device_);
      std::atomic_ref(slot[0]).store(counter, std::memory_order_release);
    }
  }

  // The stop is thread 0's. Before 2.31 it does not wait for the rest of its block.
  void run_collectives(const Function& function) {
    try {
      for (char* work : works_) {
        run_collective(channel_, work, function, [&] {
          if (work == works_.back() && nccl_version() < 23100) stamp_stop();
        });
      }
    } catch (const Aborted&) {
      return;
    }
  }

  // Thread 0 has the first work's send if there is one, and up to 2.31 waits for nothing else.
  void run_messages() {
    const auto run_side = [this](char* work, Connection::Direction direction) {
      try {
        return run_message(channel_, work, direction);
      } catch (const Aborted&) {
        return false;
      }
    };
    std::vector<std::jthread> others;
    for (char* work : works_) {
      others.emplace_back(run_side, work, Connection::kReceive);
      if (work != works_.front()) others.emplace_back(run_side, work, Connection::kSend);
    }
    if (run_side(works_.front(), Connection::kSend) && nccl_version() < 23200) stamp_stop();
  }

  char* arguments_;
  char* batch_;
  int device_;
  Channel channel_{};
  bool messages_ = false;
  bool stopped_ = false;
  std::uint64_t begun_ = 0;
  std::vector<char*> works_;
};

}  // namespace

void run_nccl_kernel(std::vector<char> arguments, int device) {
  std::vector<std::jthread> blocks;
  for (int id = 0; id < 64; ++id) {
    if ((FIELD("Args.channelMask").read(arguments.data()) >> id & 1) == 0) continue;
    blocks.emplace_back(
        [&, id, index = static_cast<int>(blocks.size())] { Block(arguments.data(), index, id, device).run(); });
  }
}

}  // namespace rig
