#include "mpi.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "cores.h"
#include "nccl_skew/file.h"
#include "parallel/threads.h"
#include "session.h"
#include "text/format.h"

namespace nccl_skew {
namespace mpi {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kPieceBytes = 64 << 20;  // MPI counts in ints, and may copy a whole message in one call
constexpr Seconds kEager = 200us;
constexpr Seconds kLongestNap = 2ms;
constexpr double kSlowestBytesPerSecond = 200e6;

// Every exchange starts with one of these between each pair. A parcel that fits needs no second round.
struct Label {
  static constexpr std::uint64_t kLeaving = UINT64_MAX;

  std::uint64_t bytes = 0;
  std::array<char, 120> parcel{};
};

// ru_maxrss would also count the launcher, from which this process was forked.
std::uint64_t peak_memory() {
  const std::string status = read_small_file("/proc/self/status");
  constexpr std::string_view kField = "VmHWM:";
  const std::size_t at = status.find(kField);
  return at == std::string::npos ? 0 : std::stoull(status.substr(at + kField.size())) * 1024;
}

class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(Launch launch) : session_(std::move(launch)) {}

  // Heartbeats go on while this waits, so process 0 may take as long as it likes over the output.
  ~MpiTransport() override {
    const std::vector<Label> labels = swap_labels(std::vector<Label>(size(), {.bytes = Label::kLeaving}));
    if (std::ranges::any_of(labels, [](const Label& label) { return label.bytes != Label::kLeaving; }))
      abandon("it ended while the others were still at work", 1);
    if (environment("NCCL_SKEW_MPI_STATS") != "1") return;
    session_.launch().say(fmt::format(
        "{} exchanges, {} bytes sent, {} bytes of peak memory, {:.2f} s of CPU, {}", exchanges_, bytes_sent_,
        peak_memory(), static_cast<double>(std::clock()) / CLOCKS_PER_SEC, format_count(thread_count(), "thread")));
  }

  std::size_t size() const override { return session_.launch().size; }
  std::size_t me() const override { return session_.launch().me; }

  std::vector<std::string> exchange(std::vector<std::string> outgoing) override {
    if (outgoing.size() != size()) throw std::invalid_argument("an exchange needs a parcel for each process");
    std::vector<std::string> incoming(size());
    incoming[me()] = std::exchange(outgoing[me()], {});
    std::vector<Label> labels(size());
    for (std::size_t peer = 0; peer < size(); ++peer) {
      Label& label = labels[peer];
      label.bytes = outgoing[peer].size();
      if (label.bytes <= label.parcel.size()) outgoing[peer].copy(label.parcel.data(), label.bytes);
      bytes_sent_ += label.bytes;
    }
    labels = swap_labels(labels);
    for (std::size_t peer = 0; peer < size(); ++peer) {
      const Label& label = labels[peer];
      if (label.bytes == Label::kLeaving) session_.abandon(1);
      if (peer == me()) continue;
      label.bytes <= label.parcel.size() ? void(incoming[peer].assign(label.parcel.data(), label.bytes))
                                         : incoming[peer].resize(label.bytes);
    }
    move_large_parcels(outgoing, incoming);
    ++exchanges_;
    return incoming;
  }

  void meet_the_others() {
    const std::size_t next = (me() + 1) % size();
    std::vector<std::string> hosts(size());
    hosts[next] = session_.launch().host;
    session_.set_previous_host(exchange(std::move(hosts))[(me() + size() - 1) % size()]);
    set_thread_count(share_of_cores(exchange(std::vector(size(), describe_seat())), me(), thread_count()));
    exchanges_ = 0;
    bytes_sent_ = 0;
  }

  [[noreturn]] void abandon(std::string_view message, int status) {
    session_.launch().say(message);
    session_.abandon(status);
  }

 private:
  std::vector<Label> swap_labels(const std::vector<Label>& out) {
    std::vector<Label> in(size());
    Request request{};
    session_.use([&](Library& library) { request = library.all_to_all(out.data(), in.data(), sizeof(Label)); });
    await(request, kEager);
    return in;
  }

  void move_large_parcels(const std::vector<std::string>& outgoing, std::vector<std::string>& incoming) {
    std::vector<Request> requests;
    std::size_t largest = 0;
    const auto in_pieces = [&](auto& parcel, const auto& start) {
      if (parcel.size() <= sizeof(Label::parcel)) return;
      for (std::size_t at = 0; at < parcel.size(); at += kPieceBytes)
        requests.push_back(start(std::span(parcel).subspan(at, std::min(kPieceBytes, parcel.size() - at))));
      largest = std::max(largest, std::min(kPieceBytes, parcel.size()));
    };
    // Each process starts with another peer, so that none is everybody's first.
    for (std::size_t places = 1; places < size(); ++places) {
      const std::size_t from = (me() + size() - places) % size();
      const std::size_t to = (me() + places) % size();
      session_.use([&](Library& library) {
        in_pieces(incoming[from], [&](std::span<char> piece) { return library.receive(piece, from, kParcelTag); });
        in_pieces(outgoing[to], [&](std::span<const char> piece) { return library.send(piece, to, kParcelTag); });
      });
    }
    // Every peer is here by now, and bytes move only while MPI is being called.
    for (const Request request : requests)
      await(request, kEager + Seconds(static_cast<double>(largest) / kSlowestBytesPerSecond));
  }

  // MPI's own waits spin. This one does for `eager`, and then naps for an eighth of what it has waited since.
  void await(Request request, Seconds eager) {
    const auto start = std::chrono::steady_clock::now();
    for (bool done = false;;) {
      session_.use([&](Library& library) { done = library.done(request); });
      if (done) return;
      const Seconds late = std::chrono::steady_clock::now() - start - eager;
      late < 0s ? std::this_thread::yield() : std::this_thread::sleep_for(std::min(late / 8, kLongestNap));
    }
  }

  Session session_;
  std::uint64_t exchanges_ = 0;
  std::uint64_t bytes_sent_ = 0;
};

}  // namespace
}  // namespace mpi

std::unique_ptr<Transport> join_launch() {
  std::optional<mpi::Launch> launch = mpi::find_launch();
  if (!launch) return nullptr;
  auto transport = std::make_unique<mpi::MpiTransport>(std::move(*launch));
  transport->meet_the_others();
  return transport;
}

void abandon_launch(Transport& transport, std::string_view message, int status) {
  dynamic_cast<mpi::MpiTransport&>(transport).abandon(message, status);
}

}  // namespace nccl_skew
