#include "read/stamps.h"

#include <bit>

namespace nccl_skew {

// A send to self starts on channel 0. Its further parts take the next channels, or in some releases are spread evenly.
bool StampReader::Shift::affects(std::uint64_t batch, std::uint32_t channel) const {
  if (batch <= after_batch) return false;
  return channel < parts || channel % std::max(std::bit_ceil(channels) / std::bit_ceil(parts), 1U) == 0;
}

void StampReader::read(const trace::Operation& record, int nccl_version, Visit& visit) {
  Shift& shift = shifts_[record.communicator];
  if ((record.flags & trace::Operation::kToSelf) != 0 && nccl_version < nccl_release(2, 31)) {
    shift.after_batch = std::min(shift.after_batch, record.batch);
    shift.parts = std::clamp(record.planned_channels, std::max(shift.parts, 1U), 256U);
  }
  for (const trace::ChannelSpan& span : record.channels) shift.channels = std::max(shift.channels, span.channel + 1U);

  std::size_t used = 0;
  for (const trace::ChannelSpan& span : record.channels) {
    if (shift.affects(record.batch, span.channel)) continue;
    if (!span.start || !span.stop) {
      visit.flaw = Flaw::kZero;
    } else if (span.stop < span.start && visit.usable()) {
      visit.flaw = Flaw::kStopBeforeStart;
    }
    visit.start = used++ == 0 ? span.start : std::min(visit.start, span.start);
    visit.all_started = std::max(visit.all_started, span.start);
    visit.stop = std::max(visit.stop, span.stop);
  }
  for (const trace::KernelPhase& phase : record.phases) {
    if (phase.phase == 0) visit.synced = std::max(visit.synced, phase.stop);
    if (phase.phase == 1) visit.computed = std::max(visit.computed, phase.stop);
  }
  visit.every_channel = used == record.channels.size();
  if (used == 0) visit.flaw = record.channels.empty() ? Flaw::kUnstamped : Flaw::kShifted;
  if ((record.flags & (trace::Operation::kOpen | trace::Operation::kAbandoned)) != 0) visit.flaw = Flaw::kUnfinished;
}

}  // namespace nccl_skew
