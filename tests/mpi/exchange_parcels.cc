// exchange-parcels SCENARIO [NUMBER] uses the transport as the analysis does, and checks every byte that it gets.
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <thread>

#include "parallel/mpi/mpi.h"
#include "util/error.h"

namespace {

using namespace nccl_skew;
using Seconds = std::chrono::duration<double>;

// Its period divides no piece's size, so a piece in the wrong place shows.
std::string pattern(std::size_t from, std::size_t to, std::size_t round) {
  std::string bytes(4099, '\0');
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i * i / 7 + 31 * from + 17 * to + round);
  return bytes;
}

void exchange(Transport& transport, std::size_t round, const auto& size_of) {
  const std::size_t me = transport.me();
  std::vector<std::string> parcels(transport.size());
  for (std::size_t to = 0; to < parcels.size(); ++to) {
    const std::size_t size = size_of(me, to);
    const std::string unit = size > 0 ? pattern(me, to, round) : "";
    parcels[to].reserve(size);
    while (parcels[to].size() < size) parcels[to].append(unit, 0, size - parcels[to].size());
  }
  parcels = transport.exchange(std::move(parcels));
  for (std::size_t from = 0; from < transport.size(); ++from) {
    const std::string_view got = parcels.at(from);
    const std::string unit = got.empty() ? "" : pattern(from, me, round);
    bool right = got.size() == size_of(from, me);
    for (std::size_t at = 0; right && at < got.size(); at += unit.size())
      right = unit.starts_with(got.substr(at, unit.size()));
    if (!right) throw Error(fmt::format("the parcel from {} in round {} is wrong", from, round));
  }
}

void exchange_mixed(Transport& transport, std::size_t round) {
  static constexpr std::array<std::size_t, 11> kSizes{0, 0, 1, 119, 120, 0, 121, 5'000, 0, 70'000, 1'000'003};
  exchange(transport, round,
           [&](std::size_t from, std::size_t to) { return kSizes[(round + 3 * from + 5 * to) % kSizes.size()]; });
}

void time_exchanges(Transport& transport, std::size_t bytes) {
  constexpr int kRounds = 2000;
  const auto start = std::chrono::steady_clock::now();
  for (int round = 0; round < kRounds; ++round)
    transport.exchange(std::vector(transport.size(), std::string(bytes, 'x')));
  if (transport.me() == 0)
    fmt::print("{:.1f} µs an exchange\n", Seconds(std::chrono::steady_clock::now() - start).count() / kRounds * 1e6);
}

// Process 1 is the odd one out.
void play(Transport& transport, const std::string& scenario, std::size_t number) {
  const bool odd = transport.me() == 1;
  exchange_mixed(transport, 0);
  if (scenario == "mixed") {
    for (std::size_t round = 1; round < number; ++round) std::jthread([&] { exchange_mixed(transport, round); });
  } else if (scenario == "large") {
    exchange(transport, 1, [&](std::size_t from, std::size_t to) { return from == 1 && to == 0 ? number : 0; });
  } else if (scenario == "timed") {
    time_exchanges(transport, number);
  } else if (scenario == "slow" || scenario == "slow-to-end") {
    if (odd) std::this_thread::sleep_for(std::chrono::seconds(number));
    if (scenario == "slow") exchange_mixed(transport, 1);
  } else if (scenario == "fail") {
    if (odd) abandon_launch(transport, "it went wrong", static_cast<int>(number));
    // One waits in an exchange, and the others are at work.
    transport.me() == 0 ? exchange_mixed(transport, 1) : std::this_thread::sleep_for(std::chrono::hours(1));
  } else if (scenario == "leave") {
    if (!odd) exchange_mixed(transport, 1);
  } else if (scenario == "signal") {
    if (odd) std::raise(static_cast<int>(number));
    exchange_mixed(transport, 1);
  } else {
    throw Error("there is no scenario " + scenario);
  }
}

}  // namespace

int main(int argc, char** argv) {
  before_forced_exit([] { [[maybe_unused]] const ssize_t written = write(STDOUT_FILENO, "cleaned up\n", 11); });
  std::unique_ptr<Transport> transport;
  try {
    transport = join_launch();
    if (!transport) {
      fmt::print("alone\n");
      return 0;
    }
    play(*transport, argc > 1 ? argv[1] : "", argc > 2 ? std::stoull(argv[2]) : 0);
    fmt::print("{} of {} done\n", transport->me(), transport->size());
    std::fflush(stdout);
  } catch (const std::exception& error) {
    if (transport) abandon_launch(*transport, error.what(), 1);
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
