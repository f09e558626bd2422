#include "nccl_skew/netlink.h"

#include <linux/netlink.h>
#include <sys/socket.h>

#include <algorithm>

namespace nccl_skew {
namespace {

std::string receive(const FileDescriptor& socket) {
  std::string packet(32768, '\0');
  packet.resize(static_cast<std::size_t>(std::max<ssize_t>(recv(socket.get(), packet.data(), packet.size(), 0), 0)));
  return packet;
}

// Takes one message or attribute, and its padding, off the front. Empty if there is no whole one.
template <class Length>
std::string_view take(std::string_view& bytes, std::size_t header_bytes) {
  const std::size_t length = native_at<Length>(bytes, 0);
  if (length < header_bytes || length > bytes.size()) return {};
  const std::string_view taken = bytes.substr(0, length);
  bytes.remove_prefix(std::min((length + 3) / 4 * 4, bytes.size()));
  return taken;
}

// Whether it is a whole message of the family's, and not the end or an error.
bool has_content(std::string_view message) { return native_at<nlmsghdr>(message, 0).nlmsg_type >= NLMSG_MIN_TYPE; }

bool promises_more(std::string_view packet) {
  std::string_view last;
  do last = take<std::uint32_t>(packet, sizeof(nlmsghdr));
  while (has_content(last) && !packet.empty());
  return has_content(last);
}

}  // namespace

FileDescriptor impatient_socket(int family, int type, int protocol) {
  FileDescriptor made(socket(family, type | SOCK_CLOEXEC, protocol));
  const timeval patience{.tv_usec = 200'000};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(made.get(), SOL_SOCKET, option, &patience, sizeof patience);
  return made;
}

std::string exchange_on(const FileDescriptor& socket, const std::string& question) {
  return send(socket.get(), question.data(), question.size(), MSG_NOSIGNAL) == std::ssize(question) ? receive(socket)
                                                                                                    : "";
}

namespace netlink {

std::vector<Attributes> Attributes::all(int type) const {
  std::vector<Attributes> found;
  for (std::string_view rest = bytes_, one; !(one = take<std::uint16_t>(rest, sizeof(nlattr))).empty();) {
    if ((native_at<nlattr>(one, 0).nla_type & NLA_TYPE_MASK) == type) found.emplace_back(one.substr(sizeof(nlattr)));
  }
  return found;
}

Attributes Attributes::nested(int type) const {
  const std::vector<Attributes> found = all(type);
  return found.empty() ? Attributes() : found.front();
}

std::string Attributes::text(int type) const {
  const std::string_view value = nested(type).bytes_;
  return std::string(value.substr(0, value.find('\0')));
}

std::vector<Attributes> messages(std::string_view answer, std::size_t header_bytes) {
  const std::size_t headers = sizeof(nlmsghdr) + header_bytes;
  std::vector<Attributes> found;
  for (std::string_view message; has_content(message = take<std::uint32_t>(answer, headers));)
    found.emplace_back(message.substr(headers));
  return found;
}

std::string ask(int protocol, std::uint16_t type, int flags, const std::string& body) {
  constexpr std::size_t kMostBytes = 16 << 20;
  const FileDescriptor socket = impatient_socket(AF_NETLINK, SOCK_RAW, protocol);
  const nlmsghdr header{static_cast<std::uint32_t>(sizeof(nlmsghdr) + body.size()), type,
                        static_cast<std::uint16_t>(NLM_F_REQUEST | flags)};
  std::string packet = exchange_on(socket, native_bytes(header) + body);
  std::string answer = packet;
  while ((flags & NLM_F_DUMP) != 0 && promises_more(packet) && answer.size() < kMostBytes)
    answer += packet = receive(socket);
  return answer;
}

}  // namespace netlink
}  // namespace nccl_skew
