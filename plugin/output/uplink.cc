#include "output/uplink.h"

#include <limits>
#include <utility>

#include "nccl_skew/trace/chunk.h"
#include "nccl_skew/wire/keys.h"
#include "net/carrier.h"
#include "process/log.h"
#include "process/thread.h"

namespace nccl_skew::plugin {
namespace {

using std::chrono::nanoseconds;
using wire::MessageType;

constexpr std::size_t kBatchBytes = std::size_t{256} << 10;
// A process with no communicator writes nothing. It hangs up before the collector would.
constexpr Nanos kIdleLimit = 5 * kSecond;

void rebind(wire::Move move) {
  if (const OfferedNetwork* network = g_network.load()) network->rebind(move.port, move.back);
}

}  // namespace

bool Uplink::start() {
  return start_background_thread("nccl-skew-link", [this] { run(); });
}

bool Uplink::offer(trace::Section section, std::shared_ptr<const std::string> chunk) {
  const std::size_t size = chunk->size();
  const std::uint64_t number = trace::parse_header(*chunk).number;
  Chunk entry{number, section, std::move(chunk)};
  const std::lock_guard lock(mutex_);
  if (section == trace::Section::kIdentity && identity_bytes_ + size <= kMaxIdentityBytes) {
    identity_bytes_ += size;
    identities_.push_back(entry);
  } else if (spool_bytes_ + size > (section == trace::Section::kOperations ? 1 : 2) * settings_.spool_bytes) {
    return false;
  }
  spool_bytes_ += size;
  spool_.push_back(std::move(entry));
  changed_.notify_all();
  return true;
}

bool Uplink::await_stored(RawTime deadline) {
  std::unique_lock lock(mutex_);
  hurry_ = true;
  changed_.notify_all();
  stalled_ = !changed_.wait_for(lock, nanoseconds(stalled_ ? 0 : std::max<Nanos>(deadline - raw_now(), 0)),
                                [&] { return spool_.empty(); });
  hurry_ = false;
  return !stalled_;
}

std::vector<Uplink::Chunk> Uplink::unstored() {
  const std::lock_guard lock(mutex_);
  return chunks_from(0, std::numeric_limits<std::size_t>::max());
}

std::vector<Uplink::Chunk> Uplink::chunks_from(std::uint64_t number, std::size_t max_bytes) const {
  std::vector<Chunk> chunks;
  for (const Chunk& identity : identities_) {
    if (identity.number >= number && (spool_.empty() || identity.number < spool_.front().number))
      chunks.push_back(identity);
  }
  std::size_t bytes = 0;
  for (auto chunk = spool_.begin(); chunk != spool_.end() && bytes < max_bytes; ++chunk) {
    if (chunk->number < number) continue;
    bytes += chunk->bytes->size();
    chunks.push_back(*chunk);
  }
  return chunks;
}

void Uplink::release_before(std::uint64_t number) {
  for (; !spool_.empty() && spool_.front().number < number; spool_.pop_front()) {
    spool_bytes_ -= spool_.front().bytes->size();
    stalled_ = false;
    pause_ = kFirstPause;
  }
  changed_.notify_all();
}

// Returns when there has been nothing to send for a while.
void Uplink::converse() {
  const wire::Key key = settings_.key ? *settings_.key : wire::derive_key(wire::PrivateSecret().read());
  wire::Client client(settings_.address, key, kPatience);
  client.send(MessageType::kOpen, wire::encode_number(stream_));
  const auto receipt = [&] { return wire::decode_number(client.receive(MessageType::kStored, rebind)); };
  const std::size_t most_ahead = std::min(wire::kMaxAheadBytes, settings_.spool_bytes / 4);
  std::uint64_t stored = receipt();
  std::uint64_t sent = stored;
  std::size_t ahead = 0;  // bytes
  for (RawTime due;;) {
    std::unique_lock lock(mutex_);
    release_before(stored);
    changed_.wait_for(lock, nanoseconds(ahead > 0 ? std::max<Nanos>(due - raw_now(), 0) : kIdleLimit),
                      [&] { return !spool_.empty() && (hurry_ || spool_.back().number >= sent); });
    if (spool_.empty()) return;
    const std::vector<Chunk> batch = chunks_from(sent, kBatchBytes);
    if (ahead == 0) due = raw_now() + settings_.sync_interval;
    const bool hurry = hurry_;
    lock.unlock();

    std::size_t bytes = 0;
    for (const Chunk& chunk : batch) bytes += chunk.bytes->size();
    const bool fits = ahead + bytes <= most_ahead;
    if (fits || ahead == 0) {
      for (const Chunk& chunk : batch) {
        client.send(fits ? MessageType::kAhead : MessageType::kChunk, *chunk.bytes);
        sent = chunk.number + 1;
      }
    }
    if (fits) ahead += bytes;
    if (fits && !hurry && raw_now() < due) {
      client.flush();
      continue;
    }
    if (std::exchange(ahead, 0) > 0) client.send(MessageType::kSync, {});
    while (stored < sent) stored = receipt();
    sent = stored;
  }
}

void Uplink::run() {
  log_line("streaming to " + destination());
  for (bool warned = false;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !spool_.empty(); });
    lock.unlock();
    try {
      converse();
      continue;
    } catch (const wire::WireError& error) {
      if (!std::exchange(warned, true)) {
        log_line("cannot stream to the collector at " + destination() + " (" + error.what() + "); holding up to " +
                 std::to_string(settings_.spool_bytes >> 20) + " MiB and trying again");
      }
    }
    // The stream's number is random, so thousands of ranks do not all come back at the same moment.
    const Nanos pause = pause_ / 2 + static_cast<Nanos>(stream_ % static_cast<std::uint64_t>(pause_ / 2));
    pause_ = std::min(2 * pause_, kLongestPause);
    std::this_thread::sleep_for(nanoseconds(kFirstPause / 2));
    lock.lock();
    changed_.wait_for(lock, nanoseconds(pause - kFirstPause / 2), [&] { return hurry_; });
  }
}

}  // namespace nccl_skew::plugin
