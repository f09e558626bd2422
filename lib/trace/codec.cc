#include "nccl_skew/trace/codec.h"

#include <bit>
#include <cstring>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "varint.h"

namespace nccl_skew::trace {
namespace {

// Each time is stored relative to the previous one of its clock. A reader that skips a record or its tail would lose
// step. So later kinds start afresh in each record, and a time added to one of the first must be a plain integer.
constexpr std::uint32_t kLastChainedKind = 10;

constexpr std::uint16_t kFirstVersionWithItemLengths = 2;

// Puts the length of what follows `length`, for which one byte was left, in its place. Returns the new end.
char* put_length(char* length, char* end) {
  const auto size = static_cast<std::size_t>(end - (length + 1));
  if (size < 0x80) [[likely]] {
    *length = static_cast<char>(size);
    return end;
  }
  char coded[kMaxVarintBytes];
  const auto coded_size = static_cast<std::size_t>(put_unsigned(coded, size) - coded);
  std::memmove(length + coded_size, length + 1, size);
  std::memcpy(length, coded, coded_size);
  return length + coded_size + size;
}

template <class T>
Nanos& last_time(CodecState& state) {
  return std::is_same_v<T, GpuTime> ? state.gpu : std::is_same_v<T, RawTime> ? state.raw : state.wall;
}

// The most bytes that a record's fields can take, so that room is made once and not for every number.
struct FieldBound {
  std::size_t bytes = 0;

  void operator()(const auto& /*value*/) { bytes += kMaxVarintBytes; }
  void operator()(const std::string& text) { bytes += kMaxVarintBytes + text.size(); }
  template <class Item>
  void operator()(const std::vector<Item>& items) {
    bytes += (2 + items.size()) * kMaxVarintBytes;  // the count, the layout of channels, and the lengths
    for (const Item& item : items) for_each_field(item, *this);
  }
};

std::size_t most_bytes_of(const auto& record) {
  FieldBound bound;
  for_each_field(record, bound);
  return bound.bytes;
}

class FieldWriter {
 public:
  FieldWriter(char* out, CodecState& state) : out_(out), state_(state) {}
  char* end() const { return out_; }

  void operator()(const auto& value) { put(value); }

  template <class T>
  void put(const T& value) {
    if constexpr (std::is_signed_v<T>) {
      out_ = put_signed(out_, value);
    } else {
      out_ = put_unsigned(out_, static_cast<std::uint64_t>(value));
    }
  }
  // 0 is "not recorded", so differences from 0 up are stored one higher.
  template <class Clock>
  void put(const Time<Clock>& time) {
    if (!time) return put(0);
    const Nanos difference = wrapping_sub(time.ns, std::exchange(last_time<Time<Clock>>(state_), time.ns));
    out_ = put_signed(out_, difference >= 0 ? wrapping_add(difference, 1) : difference);
  }
  void put(const std::string& text) {
    out_ = put_unsigned(out_, text.size());
    out_ += text.copy(out_, text.size());
  }
  template <class Item>
  void put(const std::vector<Item>& items) {
    out_ = put_unsigned(out_, items.size());
    for (const Item& item : items) {
      char* length = out_++;
      for_each_field(item, *this);
      out_ = put_length(length, out_);
    }
  }

 private:
  char* out_;
  CodecState& state_;
};

class FieldReader {
 public:
  FieldReader(std::string_view bytes, CodecState& state) : in_(bytes), state_(state) {}
  ByteReader& in() { return in_; }

  void operator()(auto& value) {
    if (!in_.empty()) get(value);
  }

  template <class T>
  void get(T& value) {
    if constexpr (std::is_signed_v<T>) {
      value = static_cast<T>(in_.get_signed());
    } else {
      value = static_cast<T>(in_.get_unsigned());
    }
  }
  template <class Clock>
  void get(Time<Clock>& time) {
    const Nanos coded = in_.get_signed();
    time = {};
    if (coded == 0) return;
    Nanos& last = last_time<Time<Clock>>(state_);
    time.ns = last = wrapping_add(last, coded > 0 ? coded - 1 : coded);
  }
  void get(std::string& text) { text = in_.get_bytes(); }
  template <class Item>
  void get(std::vector<Item>& items) {
    items.assign(in_.get_count(), {});
    for (Item& item : items) {
      if (state_.version >= kFirstVersionWithItemLengths) {
        FieldReader own(in_.get_bytes(), state_);
        for_each_field(item, own);
      } else {
        get_without_length(item);
      }
    }
  }
  // An item of version 1 has just the fields that its type had then.
  template <class Item>
  void get_without_length(Item& item) {
    if constexpr (requires { Item::kFieldsInVersion1; }) {
      auto first_fields = [this, left = Item::kFieldsInVersion1](auto& value) mutable {
        if (left-- > 0) (*this)(value);
      };
      for_each_field(item, first_fields);
    } else {
      for_each_field(item, *this);
    }
  }

 private:
  ByteReader in_;
  CodecState& state_;
};

std::uint64_t& last_sequence(CodecState& state, const Operation& op) {
  return state.sequences[(op.communicator * 7 + static_cast<unsigned>(op.function)) % state.sequences.size()];
}

// Channels start together and stop together, in whole ticks. So each stamp is stored relative to the first channel's,
// without the low bits that all have clear. Arithmetic wraps, which keeps zero and garbage stamps exact.
void put_channels(FieldWriter& out, std::span<const ChannelSpan> channels) {
  out.put(channels.size());
  if (channels.empty()) return;
  const ChannelSpan first = channels.front();
  std::uint64_t used_bits = 0;
  bool consecutive = true;
  for (std::size_t i = 1; i < channels.size(); ++i) {
    used_bits |= static_cast<std::uint64_t>(channels[i].start - first.start) |
                 static_cast<std::uint64_t>(channels[i].stop - first.stop);
    consecutive &= channels[i].channel == first.channel + i;
  }
  const auto shift = static_cast<unsigned>(std::countr_zero(used_bits) % 64);
  out.put(shift << 1 | (consecutive ? 1U : 0U));
  for_each_field(first, out);
  for (std::size_t i = 1; i < channels.size(); ++i) {
    if (!consecutive) out.put(channels[i].channel);
    out.put((channels[i].start - first.start) >> shift);
    out.put((channels[i].stop - first.stop) >> shift);
  }
}

void get_channels(FieldReader& from, std::vector<ChannelSpan>& channels) {
  ByteReader& in = from.in();
  channels.resize(in.get_count());
  if (channels.empty()) return;
  const std::uint64_t layout = in.get_unsigned();
  ChannelSpan first;
  for_each_field(first, from);
  const auto scaled = [shift = (layout >> 1) % 64](std::int64_t value) {
    return static_cast<Nanos>(static_cast<std::uint64_t>(value) << shift);
  };
  const std::span all(channels);
  all[0] = first;
  if ((layout & 1) == 0) {
    for (ChannelSpan& span : all.subspan(1)) {
      from.get(span.channel);
      span.start = first.start + scaled(in.get_signed());
      span.stop = first.stop + scaled(in.get_signed());
    }
    return;
  }
  constexpr std::size_t kRun = 32;  // channels
  std::array<std::int64_t, 2 * kRun> values;
  for (std::size_t begin = 1; begin < all.size(); begin += kRun) {
    const std::size_t count = std::min(kRun, all.size() - begin);
    in.get_run(std::span(values).first(2 * count));
    for (std::size_t i = 0; i < count; ++i) {
      all[begin + i] = {static_cast<std::uint8_t>(first.channel + begin + i), first.start + scaled(values[2 * i]),
                        first.stop + scaled(values[2 * i + 1])};
    }
  }
}

void put_operation(FieldWriter& out, CodecState& state, const Operation& op) {
  out.put(static_cast<std::int64_t>(op.serial - std::exchange(state.serial, op.serial)));
  out.put(op.communicator);
  out.put(op.function);
  out.put(static_cast<std::int64_t>(op.sequence - std::exchange(last_sequence(state, op), op.sequence)));
  out.put(op.peer);
  out.put(op.bytes);
  out.put(op.algorithm);
  out.put(op.protocol);
  out.put(op.flags);
  out.put(op.planned_channels);
  out.put(op.serial - op.batch);
  out.put(op.tag);
  for (const RawTime time : {op.called, op.launched, op.enqueued, op.seen}) out.put(time);
  put_channels(out, op.channels);
  out.put(op.phases);
  out.put(op.cuda_stream);
  out.put(op.weight);
}

[[gnu::flatten]] void get_operation(std::string_view body, CodecState& state, Operation& op) {
  FieldReader from(body, state);
  ByteReader& in = from.in();
  op.serial = state.serial += static_cast<std::uint64_t>(in.get_signed());
  from.get(op.communicator);
  from.get(op.function);
  op.sequence = last_sequence(state, op) += static_cast<std::uint64_t>(in.get_signed());
  from.get(op.peer);
  from.get(op.bytes);
  from.get(op.algorithm);
  from.get(op.protocol);
  from.get(op.flags);
  from.get(op.planned_channels);
  op.batch = op.serial - in.get_unsigned();
  from.get(op.tag);
  for (RawTime* time : {&op.called, &op.launched, &op.enqueued, &op.seen}) from.get(*time);
  get_channels(from, op.channels);
  from.get(op.phases);
  op.cuda_stream = op.weight = 0;
  from(op.cuda_stream);
  from(op.weight);
}

[[gnu::flatten]] void get_transfer(std::string_view body, CodecState& state, Transfer& transfer) {
  FieldReader from(body, state);
  transfer.steps.clear();
  transfer = {.steps = std::move(transfer.steps)};
  for_each_field(transfer, from);
}

// Makes `record` the alternative with this code and reads it. False when no alternative has the code.
template <std::size_t kIndex = 0>
bool get_record(std::uint64_t code, FieldReader& from, Record& record) {
  if constexpr (kIndex == std::variant_size_v<Record>) {
    return false;
  } else {
    using Type = std::variant_alternative_t<kIndex, Record>;
    if (std::is_same_v<Type, Operation> || code != Type::kType.code) return get_record<kIndex + 1>(code, from, record);
    for_each_field(record.emplace<kIndex>(), from);
    return true;
  }
}

}  // namespace

template <class Body>
void RecordEncoder::append(std::uint32_t code, std::size_t most_bytes, Body body) {
  const std::size_t needed = size_ + 2 * kMaxVarintBytes + most_bytes;
  if (buffer_.size() < needed) buffer_.resize(needed);
  // The length goes first, and most often takes one byte.
  char* length = put_unsigned(buffer_.data() + size_, code);
  std::optional<CodecState> own;
  FieldWriter out(length + 1, code <= kLastChainedKind ? state_ : own.emplace());
  body(out);
  size_ = static_cast<std::size_t>(put_length(length, out.end()) - buffer_.data());
}

[[gnu::flatten]] void RecordEncoder::add(const Operation& operation) {
  append(Operation::kType.code, most_bytes_of(operation),
         [&](FieldWriter& out) { put_operation(out, state_, operation); });
}

void RecordEncoder::add(const Transfer& transfer) {
  append(Transfer::kType.code, most_bytes_of(transfer), [&](FieldWriter& out) { for_each_field(transfer, out); });
}

void RecordEncoder::add(const Record& record) {
  std::visit(
      [this]<class Type>(const Type& value) {
        if constexpr (std::is_same_v<Type, Operation> || std::is_same_v<Type, Transfer>) {
          this->add(value);
        } else {
          this->append(Type::kType.code, most_bytes_of(value), [&](FieldWriter& out) { for_each_field(value, out); });
        }
      },
      record);
}

void RecordEncoder::clear() {
  size_ = 0;
  state_ = {};
}

Record* RecordDecoder::next(std::string_view& bytes, CodecState& state) {
  ByteReader in(bytes);
  const std::uint64_t code = in.get_unsigned();
  const std::string_view body = in.get_bytes();
  bytes = in.rest();
  if (code == Operation::kType.code) {
    get_operation(body, state, std::get<Operation>(operation_));
    return &operation_;
  }
  if (code == Transfer::kType.code) {
    get_transfer(body, state, std::get<Transfer>(transfer_));
    return &transfer_;
  }
  const auto get_other = [&](CodecState& times) {
    FieldReader fields(body, times);
    return get_record(code, fields, other_) ? &other_ : nullptr;
  };
  if (code <= kLastChainedKind) return get_other(state);
  CodecState own{state.version};
  return get_other(own);
}

std::string_view whole_records(std::string_view bytes, std::size_t size) {
  if (bytes.size() <= size) return bytes;
  std::size_t whole = 0;
  for (ByteReader in(bytes); bytes.size() - in.rest().size() <= size; in.get_bytes()) {
    whole = bytes.size() - in.rest().size();
    in.get_unsigned();
  }
  return bytes.substr(0, whole);
}

std::size_t decode_records(std::string_view bytes, const std::function<void(Record&)>& take, std::uint16_t version) {
  RecordDecoder decoder;
  std::size_t unknown = 0;
  for (CodecState state{version}; !bytes.empty();) {
    Record* record = decoder.next(bytes, state);
    record != nullptr ? take(*record) : void(++unknown);
  }
  return unknown;
}

void decode_chunk(std::string_view chunk, const std::function<void(Record&)>& take) {
  decode_records(unpack(chunk), take, parse_header(chunk).version);
}

}  // namespace nccl_skew::trace
