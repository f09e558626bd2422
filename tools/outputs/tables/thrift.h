// Writes Thrift's compact protocol, as far as Parquet's headers need it.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

namespace nccl_skew::exporting {

inline void append_varint(std::string& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

// One struct. Its fields are added by rising id, less than 16 apart.
class ThriftStruct {
 public:
  enum Type { kI32 = 5, kI64 = 6, kText = 8, kList = 9, kStruct = 12 };

  // These two encode an item of a list.
  static std::string number(std::uint64_t value) {
    std::string bytes;
    append_varint(bytes, value << 1);
    return bytes;
  }
  static std::string text(std::string_view value) {
    std::string bytes;
    append_varint(bytes, value.size());
    return bytes.append(value);
  }

  ThriftStruct& i32(int id, std::uint64_t value) { return field(id, kI32, number(value)); }
  ThriftStruct& i64(int id, std::uint64_t value) { return field(id, kI64, number(value)); }
  ThriftStruct& string(int id, std::string_view value) { return field(id, kText, text(value)); }
  ThriftStruct& nested(int id, const ThriftStruct& value) { return field(id, kStruct, value.bytes()); }
  ThriftStruct& list(int id, Type type, std::size_t count, const std::string& items) {
    std::string head(1, static_cast<char>(std::min<std::size_t>(count, 15) << 4 | type));
    if (count >= 15) append_varint(head, count);
    return field(id, kList, head + items);
  }
  std::string bytes() const { return bytes_ + '\0'; }

 private:
  ThriftStruct& field(int id, Type type, const std::string& value) {
    bytes_ += static_cast<char>((id - std::exchange(last_id_, id)) << 4 | type);
    bytes_ += value;
    return *this;
  }

  std::string bytes_;
  int last_id_ = 0;
};

}  // namespace nccl_skew::exporting
