#include <algorithm>
#include <cstring>

#include "gpu/library.h"
#include "kernel/work.h"
#include "support.h"

namespace rig {

bool run_message(const Channel& channel, char* work, Connection::Direction direction) {
  const bool send = direction == Connection::kSend;
  const auto read = [&](const Field& sending, const Field& receiving) {
    return static_cast<std::int64_t>((send ? sending : receiving).read(work));
  };
  const std::int64_t parts = read(FIELD("P2p.nSendChannels"), FIELD("P2p.nRecvChannels"));
  const auto part = static_cast<std::int64_t>((channel.id - FIELD("P2p.channelBase").read(work)) &
                                              (FIELD("P2p.nP2pChannels").read(work) - 1));
  if (part >= parts) return false;
  if (read(FIELD("P2p.sendNetReg"), FIELD("P2p.recvNetReg")) != 0) die("registered buffers are not emulated");

  const std::int64_t bytes = read(FIELD("P2p.sendBytes"), FIELD("P2p.recvBytes"));
  const std::int64_t share = round_up(ceil_div(bytes, parts), 4096);
  std::int64_t at = std::min(part * share, bytes);
  const std::int64_t end = std::min(at + share, bytes);
  char* data = *(send ? FIELD("P2p.sendAddr") : FIELD("P2p.recvAddr")).in<char*>(work);
  const auto peer = static_cast<int>(read(FIELD("P2p.sendRank"), FIELD("P2p.recvRank")));
  if (peer == *FIELD("Comm.rank").in<int>(channel.communicator)) {
    if (send) std::memmove(*FIELD("P2p.recvAddr").in<char*>(work) + at, data + at, end - at);
    return true;
  }

  // A 5-bit exponent and a 3-bit mantissa.
  const std::int64_t packed = read(FIELD("P2p.sendChunkSize_u32fp8"), FIELD("P2p.recvChunkSize_u32fp8"));
  const std::int64_t chunk = packed < 8 ? packed : (8 + packed % 8) << (packed / 8 - 1);
  const int protocol = read(FIELD("P2p.sendProtoLL"), FIELD("P2p.recvProtoLL")) != 0 ? kLl : kSimple;
  Connection connection(channel, peer, direction, 1, protocol, 1);
  do {
    const std::int64_t size = std::min(chunk, end - at);
    if (send) {
      connection.send(data + at, size);
    } else {
      connection.receive(data + at, size);
    }
    at += size;
  } while (at < end);
  return true;
}

}  // namespace rig
