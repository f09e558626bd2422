// Three wire types and two dozen fields are all that is needed, so no protobuf library is linked.
#include "perfetto.h"

namespace nccl_skew::exporting {
namespace {

// Field numbers, from Perfetto's perfetto_trace.proto.
enum Trace { kPacket = 1 };
enum Packet { kTimestamp = 8, kSequence = 10, kTrackEvent = 11, kInterned = 12, kFlags = 13, kTrackDescriptor = 60 };
enum Descriptor { kUuid = 1, kTrackName = 2, kProcess = 3, kParent = 5, kCounter = 8 };
enum Process { kPid = 1, kProcessName = 6 };
enum CounterDescriptor { kUnit = 3 };
enum TrackEvent {
  kCategoryId = 3,
  kAnnotation = 4,
  kType = 9,
  kNameId = 10,
  kTrack = 11,
  kCounterValue = 30,
  kFlow = 47,
  kFlowEnd = 48
};
enum Annotation { kAnnotationNameId = 1, kInteger = 4, kTextId = 17 };
enum Interned { kCategories = 1, kNames = 2, kAnnotationNames = 3, kAnnotationTexts = 29 };
enum InternedEntry { kId = 1, kText = 2 };

// Values of fields.
enum EventType { kBegin = 1, kEnd = 2, kInstant = 3, kCount = 4 };
constexpr int kNanoseconds = 1;
constexpr int kStateCleared = 1;
constexpr int kNeedsState = 2;

std::uint64_t uuid_of(Row row) { return std::uint64_t{row.thread} << 24 | row.process; }

}  // namespace

class PerfettoWriter::Message {
 public:
  template <class Integer>
  Message& number(int field, Integer value) {
    varint(static_cast<std::uint64_t>(field) << 3);
    varint(static_cast<std::uint64_t>(value));
    return *this;
  }
  Message& fixed(int field, std::uint64_t value) {
    varint(static_cast<std::uint64_t>(field) << 3 | 1);
    for (int shift = 0; shift < 64; shift += 8) bytes_ += static_cast<char>(value >> shift);
    return *this;
  }
  Message& text(int field, std::string_view value) {
    varint(static_cast<std::uint64_t>(field) << 3 | 2);
    varint(value.size());
    bytes_ += value;
    return *this;
  }
  Message& nested(int field, const Message& value) { return text(field, value.bytes_); }
  const std::string& bytes() const { return bytes_; }

 private:
  void varint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
  }
  std::string bytes_;
};

PerfettoWriter::PerfettoWriter(std::ostream& out) : out_(out) { write_packet(Message().number(kFlags, kStateCleared)); }

void PerfettoWriter::write_packet(Message packet) {
  out_ << Message().nested(kPacket, packet.number(kSequence, 1)).bytes();
}

void PerfettoWriter::name_process(std::uint32_t process, const std::string& name) {
  Message track;
  track.number(kUuid, uuid_of({process, 0})).nested(kProcess, Message().number(kPid, process).text(kProcessName, name));
  write_packet(Message().nested(kTrackDescriptor, track));
}

void PerfettoWriter::write_track(Row row, const std::string& name, bool counts) {
  Message track;
  track.number(kUuid, uuid_of(row)).number(kParent, uuid_of({row.process, 0})).text(kTrackName, name);
  if (counts) track.nested(kCounter, Message().number(kUnit, kNanoseconds));
  write_packet(Message().nested(kTrackDescriptor, track));
}

std::uint64_t PerfettoWriter::intern(int table, std::string_view text, Message& fresh) {
  const auto [at, added] = interned_.try_emplace(static_cast<char>(table) + std::string(text), interned_.size() + 1);
  if (added) fresh.nested(table, Message().number(kId, at->second).text(kText, text));
  return at->second;
}

void PerfettoWriter::write_event(int type, Row row, Nanos time, const Event& event) {
  Message fresh;
  Message body;
  body.number(kType, type).number(kTrack, uuid_of(row));
  body.number(kCategoryId, intern(kCategories, name_of(event.category), fresh));
  body.number(kNameId, intern(kNames, event.name, fresh));
  for (const Detail& detail : event.details) {
    Message annotation;
    annotation.number(kAnnotationNameId, intern(kAnnotationNames, detail.name, fresh));
    const auto* text = std::get_if<std::string>(&detail.value);
    body.nested(kAnnotation, text != nullptr ? annotation.number(kTextId, intern(kAnnotationTexts, *text, fresh))
                                             : annotation.number(kInteger, std::get<std::int64_t>(detail.value)));
  }
  for (const std::uint64_t arrow : event.arrows_from) body.fixed(kFlow, arrow);
  if (event.arrow_to != 0) body.fixed(kFlowEnd, event.arrow_to);
  Message packet;
  packet.number(kTimestamp, time).number(kFlags, kNeedsState).nested(kTrackEvent, body);
  write_packet(fresh.bytes().empty() ? packet : packet.nested(kInterned, fresh));
}

void PerfettoWriter::push(Row row, Nanos time, const Event& event) { write_event(kBegin, row, time, event); }
void PerfettoWriter::mark(Row row, Nanos time, const Event& event) { write_event(kInstant, row, time, event); }

void PerfettoWriter::pop(Row row, Nanos time) {
  write_packet(Message()
                   .number(kTimestamp, time)
                   .nested(kTrackEvent, Message().number(kType, kEnd).number(kTrack, uuid_of(row))));
}

void PerfettoWriter::count(Row row, Nanos time, Nanos value) {
  Message body;
  body.number(kType, kCount).number(kTrack, uuid_of(row)).number(kCounterValue, value);
  write_packet(Message().number(kTimestamp, time).nested(kTrackEvent, body));
}

}  // namespace nccl_skew::exporting
