#include "stamps.h"

#include <algorithm>
#include <bit>
#include <tuple>

namespace nccl_skew {

// A send to self starts on channel 0. Its further parts take the next channels, or in some releases are spread evenly.
bool StampReader::Shift::affects(std::uint64_t batch, std::uint32_t channel) const {
  if (batch <= after_batch) return false;
  return channel < parts || channel % std::max(std::bit_ceil(channels) / std::bit_ceil(parts), 1U) == 0;
}

void StampReader::read(const trace::Operation& record, int nccl_version, Call& call) {
  constexpr std::uint32_t kTelling = trace::Operation::kToSelf | trace::Operation::kFromRings;
  if ((record.flags & kTelling) == trace::Operation::kToSelf && nccl_version < nccl_release(2, 31)) {
    shift_.after_batch = std::min(shift_.after_batch, record.batch);
    shift_.parts = std::clamp(record.planned_channels, std::max(shift_.parts, 1U), 256U);
  }
  Shift shift = shift_;
  for (const trace::ChannelSpan& span : record.channels) shift.channels = std::max(shift.channels, span.channel + 1U);
  shift_.channels = shift.channels;

  std::size_t used = 0;
  bool zero = false;
  bool reversed = false;
  trace::ChannelSpan all{.start = {kMaxTime}};
  GpuTime all_started;
  for (const trace::ChannelSpan& span : record.channels) {
    if (shift.affects(record.batch, span.channel)) continue;
    ++used;
    zero |= !span.start || !span.stop;
    reversed |= span.stop.ns < span.start.ns;
    all.start.ns = std::min(all.start.ns, span.start.ns);
    all.stop.ns = std::max(all.stop.ns, span.stop.ns);
    all_started.ns = std::max(all_started.ns, span.start.ns);
  }
  if (used > 0) std::tie(call.start, call.all_started, call.stop) = std::tie(all.start, all_started, all.stop);
  call.flaw = zero ? Flaw::kZero : reversed ? Flaw::kStopBeforeStart : Flaw::kNone;
  for (const trace::KernelPhase& phase : record.phases) {
    if (phase.phase == 0) call.synced = std::max(call.synced, phase.stop);
    if (phase.phase == 1) call.computed = std::max(call.computed, phase.stop);
  }
  call.every_channel = used == record.channels.size();
  if (used == 0) call.flaw = record.channels.empty() ? Flaw::kUnstamped : Flaw::kShifted;
  if ((record.flags & (trace::Operation::kOpen | trace::Operation::kAbandoned)) != 0) call.flaw = Flaw::kUnfinished;
}

}  // namespace nccl_skew
