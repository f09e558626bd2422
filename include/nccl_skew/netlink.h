// Questions to the kernel over netlink, and to daemons that also speak in the host's byte order.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "nccl_skew/file.h"

namespace nccl_skew {

// Zero beyond the end.
template <class Number>
Number native_at(std::string_view bytes, std::size_t offset) {
  Number value{};
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

template <class... Parts>
std::string native_bytes(const Parts&... parts) {
  return (std::string(reinterpret_cast<const char*>(&parts), sizeof parts) + ...);
}

// It waits 0.2 s at most.
FileDescriptor impatient_socket(int family, int type, int protocol);
// The first packet of the answer, or nothing.
std::string exchange_on(const FileDescriptor& socket, const std::string& question);

namespace netlink {

// A view of a message's attributes, or of those nested in one. What is missing or cut off reads as empty or zero.
class Attributes {
 public:
  explicit Attributes(std::string_view bytes = {}) : bytes_(bytes) {}

  std::vector<Attributes> all(int type) const;
  bool has(int type) const { return !all(type).empty(); }
  Attributes nested(int type) const;
  std::string text(int type) const;
  template <class Number>
  Number number(int type) const {
    return native_at<Number>(nested(type).bytes_, 0);
  }

 private:
  std::string_view bytes_;
};

// Those of each message up to the dump's end or an error. A family's own header comes before them.
std::vector<Attributes> messages(std::string_view answer, std::size_t header_bytes = 0);

template <class Value>
std::string attribute(std::uint16_t type, const Value& value) {
  return native_bytes(static_cast<std::uint16_t>(4 + sizeof value), type, value).append(-sizeof value % 4, '\0');
}

// The whole answer, or up to 16 MiB of a dump.
std::string ask(int protocol, std::uint16_t type, int flags, const std::string& body);

}  // namespace netlink
}  // namespace nccl_skew
