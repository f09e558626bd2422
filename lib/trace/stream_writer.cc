#include "nccl_skew/trace/stream_writer.h"

namespace nccl_skew::trace {

StreamWriter::Pending& StreamWriter::room_in(Section section) {
  Pending& pending = pending_[static_cast<std::size_t>(section) - 1];
  if (pending.records.bytes().size() >= kTargetChunkBytes) {
    seal(Section::kIdentity);  // a reader must meet a communicator before its operations
    seal(section);
  }
  if (pending.records.bytes().empty()) {
    pending.begin = now_;
    if (section == Section::kIdentity) ++identity_chunks_;
  }
  return pending;
}

void StreamWriter::add(const Record& record) {
  if (const auto* operation = std::get_if<Operation>(&record)) return add(*operation);
  if (const auto* heartbeat = std::get_if<Heartbeat>(&record)) {
    Heartbeat counted = *heartbeat;
    counted.identity_chunks = identity_chunks_;
    return room_in(Heartbeat::kType.section).records.add(counted);
  }
  Pending& pending = room_in(std::visit([]<class Type>(const Type&) { return Type::kType.section; }, record));
  pending.records.add(record);
  ++pending.others;
}

void StreamWriter::add(const Operation& operation) {
  Pending& pending = room_in(Section::kOperations);
  pending.records.add(operation);
  if ((operation.flags & Operation::kOpen) == 0) ++pending.operations;
}

void StreamWriter::add(const Transfer& transfer) {
  Pending& pending = room_in(Section::kOperations);
  pending.records.add(transfer);
  ++pending.others;
}

// Clocks go last, since their heartbeat vouches for everything before it.
void StreamWriter::flush() {
  for (const Section section : {Section::kIdentity, Section::kOperations, Section::kClocks}) seal(section);
}

void StreamWriter::seal(Section section) {
  Pending& pending = pending_[static_cast<std::size_t>(section) - 1];
  if (pending.records.bytes().empty()) return;
  const ChunkHeader header{section, stream_, next_number_++, pending.begin, now_};
  if (!output_(section, packer_.pack(header, pending.records.bytes()))) {
    lost_operations_ += pending.operations;
    lost_records_ += pending.others;
  }
  pending.records.clear();
  pending.operations = pending.others = 0;
}

}  // namespace nccl_skew::trace
