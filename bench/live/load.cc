#include "load.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <utility>

#include "nccl_skew/trace/stream_writer.h"

namespace bench {
namespace {

using namespace nccl_skew;

constexpr int kPerHost = 8;
constexpr int kChannels = 8;
enum Group : std::uint32_t { kWorld, kHost, kRail };

Nanos noise(std::int64_t a, std::int64_t b, Nanos below) {
  std::uint64_t hash = static_cast<std::uint64_t>(a) * 0x9e3779b97f4a7c15 + static_cast<std::uint64_t>(b);
  for (int i = 0; i < 2; ++i) hash = (hash ^ hash >> 31) * 0xbf58476d1ce4e5b9;
  return static_cast<Nanos>(hash >> 8) % below;
}

// It sends as the plugin's uplink does. That has a thread, and thousands of those would take the cores that the
// collector needs.
class Sender {
 public:
  Sender(std::uint16_t port, const wire::Key& key, std::uint64_t stream)
      : socket_(socket(AF_INET, SOCK_STREAM, 0)),
        channel_(wire::Channel::kClient, key, wire::random_secret()),
        output_(channel_.greeting()) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    if (connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) fail();
    while (!channel_.greeted()) read(0);
    output_ += channel_.seal(wire::MessageType::kOpen, wire::encode_number(stream));
  }

  void add(const std::string& chunk) {
    output_ += channel_.seal(wire::MessageType::kAhead, chunk);
    ++chunks_;
  }
  void flush(bool last) {
    constexpr int kFlushesPerSync = 10;
    if (++flushes_ % kFlushesPerSync == 0 || last) output_ += channel_.seal(wire::MessageType::kSync, {});
    if (send(socket_.get(), output_.data(), output_.size(), MSG_NOSIGNAL) != std::ssize(output_)) fail();
    output_.clear();
    if (flushes_ % kFlushesPerSync == 0) read(MSG_DONTWAIT);
  }
  void await_stored() {
    while (stored_ < chunks_) read(0);
  }

 private:
  [[noreturn]] static void fail() { throw std::runtime_error("a connection ended: " + error_text(errno)); }

  void read(int flags) {
    std::array<char, 4096> buffer;
    const ssize_t got = recv(socket_.get(), buffer.data(), buffer.size(), flags);
    if (got < 0 && errno == EAGAIN) return;
    if (got <= 0) fail();
    channel_.feed({buffer.data(), static_cast<std::size_t>(got)});
    while (const auto message = channel_.next()) stored_ = wire::decode_number(message->body);
  }

  FileDescriptor socket_;
  wire::Channel channel_;
  std::string output_;
  std::uint64_t chunks_ = 0;
  std::uint64_t stored_ = 0;
  std::uint64_t flushes_ = 0;
};

}  // namespace

struct Load::Rank {
  int number;
  std::uint64_t stream;
  std::optional<trace::StreamWriter> out;
  std::vector<std::vector<std::string>> flushes{1};  // their chunks
  std::unique_ptr<Sender> sender;
  std::size_t sent = 0;      // flushes
  std::int64_t written = 0;  // slots
  std::array<std::uint64_t, 3> sequences{};

  void end_flush() {
    out->flush();
    flushes.emplace_back();
  }
  void send() {
    for (const std::string& chunk : flushes[sent++]) sender->add(chunk);
    sender->flush(sent + 1 == flushes.size());
  }
  int host() const { return number / kPerHost; }
  RawTime raw(Nanos time) const { return {(1000 + host()) * kSecond + time}; }
  GpuTime gpu(Nanos time) const { return {((5000 + number) * kSecond + time) / 32 * 32}; }
};

Load::Load(int ranks, std::int64_t slots, std::int64_t late_from) : ranks_(ranks), late_from_(late_from) {
  const int hosts = ranks / kPerHost;
  for (int number = 0; number < ranks; ++number) {
    const auto stream = static_cast<std::uint64_t>(noise(number, 1, Nanos{1} << 54));
    Rank& rank = *(ranks_[number] = std::make_unique<Rank>(Rank{number, stream}));
    rank.out.emplace(stream, [&rank](trace::Section, const std::string& chunk) {
      rank.flushes.back().push_back(chunk);
      return true;
    });
    const int host = rank.host();
    const int local = number % kPerHost;
    rank.out->set_time(rank.raw(0));
    rank.out->add(trace::Process{.host = "node" + std::to_string(host),
                                 .pid = 1000 + number,
                                 .job = "load",
                                 .launcher_rank = number,
                                 .nccl_version = 22809});
    rank.out->add(trace::Gpu{.uuid = "GPU-" + std::to_string(number), .tick_ns = 32});
    rank.out->add(trace::Communicator{kWorld, 1, "", number, ranks, hosts, 0, rank.raw(0)});
    rank.out->add(trace::Communicator{kHost, 100'000U + host, "", local, kPerHost, 1, 0, rank.raw(0)});
    rank.out->add(trace::Communicator{kRail, 10U + local, "", host, hosts, hosts, 0, rank.raw(0)});
    rank.end_flush();
    for (std::int64_t slot = (number + kSlotsPerFlush - 1) % kSlotsPerFlush + 1; slot < slots; slot += kSlotsPerFlush)
      write_flush(rank, slot, false);
    write_flush(rank, slots, true);
    rank.out.reset();
  }
}

Load::~Load() = default;

void Load::write_operation(Rank& rank, std::int64_t slot) {
  const int hosts = static_cast<int>(ranks_.size()) / kPerHost;
  const Group group = slot % 100 == 0 ? kWorld : slot % 4 == 3 ? kRail : kHost;
  const bool with_late_rank =
      group == kWorld || (group == kHost ? rank.host() == 0 : rank.number % kPerHost == kLateRank);
  const Nanos delay = slot >= late_from_ && slot % 2 == 1 && with_late_rank ? 4 * kMillisecond : 0;
  const Nanos launch = slot * kSlot + kMillisecond;
  const Nanos start =
      launch + 10 * kMicrosecond + noise(rank.number, slot, 10'000) + (rank.number == kLateRank ? delay : 0);
  const Nanos release = launch + 25 * kMicrosecond + delay;
  const Nanos stop = release + 200 * kMicrosecond + noise(slot, rank.number, 2000);
  const auto serial = static_cast<std::uint64_t>(slot + 1);
  trace::Operation operation{.serial = serial,
                             .communicator = group,
                             .function = Function::kAllReduce,
                             .sequence = rank.sequences[group]++,
                             .bytes = 1 << 20,
                             .algorithm = Algorithm::kRing,
                             .protocol = Protocol::kSimple,
                             .planned_channels = kChannels,
                             .batch = serial,
                             .called = rank.raw(launch - 3000),
                             .launched = rank.raw(launch),
                             .enqueued = rank.raw(launch + 2000),
                             .seen = rank.raw(stop + 3000)};
  for (std::uint8_t channel = 0; channel < kChannels; ++channel) {
    const Nanos apart = noise(start, channel, 1000);
    operation.channels.push_back({channel, rank.gpu(start + apart), rank.gpu(stop + apart)});
  }
  rank.out->add(operation);
  if (slot % 2 == 0) {
    rank.out->add(trace::TimerSample{0, operation.channels[0].stop, {}, operation.seen});
    rank.out->add(trace::TimerSample{0, operation.channels[0].start, operation.launched, {}});
  }
  if (group == kRail) {
    const trace::Step sent{0, 65536, rank.raw(release + 5000), rank.raw(release + 20'000)};
    const trace::Step received{0, 65536, rank.raw(launch), rank.raw(release + 15'000 + noise(stop, 0, 2000))};
    rank.out->add(trace::Transfer{serial, 0, (rank.host() + 1) % hosts, 0, true, 1, {sent}});
    rank.out->add(trace::Transfer{serial, 0, (rank.host() + hosts - 1) % hosts, 0, false, 1, {received}});
  }
  if (slot % 10 == 0) {
    const WallTime wall{1'800'000'000 * kSecond + launch};
    rank.out->add(trace::ClockSample{trace::ClockSource::kSystem, wall, rank.raw(launch - 30), rank.raw(launch + 30)});
  }
  ++operations_;
  collectives_ += (group == kWorld ? rank.number : group == kHost ? rank.number % kPerHost : rank.host()) == 0 ? 1 : 0;
}

void Load::write_flush(Rank& rank, std::int64_t slot, bool closed) {
  while (rank.written < slot) write_operation(rank, rank.written++);
  rank.out->set_time(rank.raw(slot * kSlot));
  rank.out->add(
      trace::Heartbeat{.at = rank.raw(slot * kSlot), .operations = static_cast<std::uint64_t>(slot), .closed = closed});
  rank.end_flush();
}

void Load::connect(const std::vector<wire::Address>& collectors, const wire::Key& key) {
  for (const auto& rank : ranks_) {
    rank->sender = std::make_unique<Sender>(collectors[rank->host() % collectors.size()].port, key, rank->stream);
    rank->sent = 0;
    rank->send();
  }
}

void Load::reach(std::int64_t slot) {
  for (auto i = static_cast<std::size_t>(slot % kSlotsPerFlush); i < ranks_.size(); i += kSlotsPerFlush)
    ranks_[i]->send();
}

void Load::close() {
  for (const auto& rank : ranks_) rank->send();
  for (const auto& rank : ranks_) std::exchange(rank->sender, nullptr)->await_stored();
}

}  // namespace bench
