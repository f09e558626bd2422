#include "record/stalls.h"

#include <tuple>
#include <utility>

namespace nccl_skew::plugin {
namespace {

constexpr Nanos kStall = 1 * kSecond;
constexpr Nanos kPatience = 600 * kSecond;  // with one whose operation is over, as after an abort

}  // namespace

void Stalls::forget_stopped() {
  std::erase_if(watched_, [&](auto& entry) {
    auto& [serial, watched] = entry;
    if (g_progress.is_running(serial)) return false;
    trace::StalledTransfer last = watched.record;
    last.begun = last.ended = last.planned_steps;
    last.over = true;
    if (watched.shown) out_.add(last);
    return true;
  });
}

void Stalls::checkpoint(RawTime now, bool repeat, const std::function<Owner(std::uint64_t)>& owner) {
  forget_stopped();
  for (std::uint32_t place = 0; place < Progress::kPlaces; ++place) {
    const std::optional<Progress::Reading> reading = g_progress.read(place);
    if (!reading) continue;
    const auto& [serial, transfer, begun, ended] = *reading;
    const Watched fresh{
        {transfer.operation, transfer.owner_pid, transfer.peer, transfer.channel, transfer.send, transfer.steps}, now};
    auto& [record, changed, shown] = watched_.try_emplace(serial, fresh).first->second;
    const bool moved = std::tie(record.begun, record.ended) != std::tie(begun, ended);
    std::tie(record.begun, record.ended) = std::tie(begun, ended);
    if (moved) changed = now;

    const Owner own = transfer.owner_pid == 0 ? owner(transfer.operation) : Owner{.shown_again = repeat};
    if (const trace::Tally* call = own.unstamped) {
      std::tie(record.communicator, record.function, record.sequence, record.called) =
          std::tie(call->communicator, call->function, call->sequence, call->end);
    }
    if (shown ? moved || own.shown_again : now - changed >= kStall) {
      out_.add(record);
      shown = true;
    }
    if (own.running || now - changed < kPatience) continue;
    g_progress.close(serial);
    watched_.erase(serial);
  }
}

void Stalls::close_all() {
  forget_stopped();
  for (const auto& [serial, watched] : std::exchange(watched_, {})) g_progress.close(serial);
}

}  // namespace nccl_skew::plugin
