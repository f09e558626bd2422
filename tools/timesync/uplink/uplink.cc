#include "uplink.h"

#include <sstream>
#include <utility>

#include "text/format.h"
#include "text/log.h"
#include "util/error.h"

namespace nccl_skew::timesync {

Uplink::Uplink(HostRecord record, wire::Address address, const wire::Key& key)
    : record_(std::move(record)),
      address_(std::move(address)),
      key_(key),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

Place Uplink::send(Place written) {
  constexpr std::size_t kBatchBytes = 64 << 10;
  wire::Client client(address_, key_, 2 * kSecond);
  const auto ask = [&](const std::string& lines) {
    client.send(wire::MessageType::kQuestion, fmt::format("{}{}\n{}", kRecordQuestion, record_.host(), lines));
    Place wanted;
    std::istringstream(client.receive_answer(kBatchBytes)) >> wanted.chain >> wanted.number;
    return wanted;
  };
  const Place wanted = ask("");
  if (wanted > written) throw Error("it has more of this host's record than the host has");
  if (wanted == written) return wanted;
  const Place next = ask(record_.rotations() + record_.lines_from(wanted, kBatchBytes));
  if (next <= wanted) throw Error("it does not take this host's record");
  return next;
}

void Uplink::run(const std::stop_token& stop) {
  Place sent;
  bool failing = false;
  RawTime due;
  for (bool last = false; !last; std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    last = stop.stop_requested();
    std::unique_lock lock(mutex_);
    const Place written = written_;
    lock.unlock();
    if (sent >= written || (raw_now() < due && !last)) continue;
    try {
      sent = send(written);
      if (std::exchange(failing, false)) complain("the collector takes the record again");
    } catch (const std::runtime_error& error) {
      due = raw_now() + 2 * kSecond;
      if (!std::exchange(failing, true))
        complain("warning: cannot send to the collector at {}: {}; the record is kept here meanwhile", address_.text(),
                 error.what());
    }
  }
}

}  // namespace nccl_skew::timesync
