#include "session.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "nccl_skew/file.h"
#include "util/error.h"

namespace nccl_skew::mpi {
namespace {

using namespace std::chrono_literals;

constexpr int kSignalTag = 2;
constexpr Seconds kTick = 50ms;
constexpr Seconds kSpreading = 1s;  // for a notice to reach a million processes, at a tick a hop
constexpr Seconds kEnding = 5s;

// UCX lists there every message that was left unreceived.
void discard_standard_output() {
  if (const FileDescriptor nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC)); nowhere)
    dup2(nowhere.get(), STDOUT_FILENO);
}

}  // namespace

Session::Session(Launch launch) : launch_(std::move(launch)) {
  std::promise<void> started;
  std::future<void> outcome = started.get_future();
  keeper_ = std::jthread([this, started = std::move(started)]() mutable { keep(started); });
  outcome.get();
}

Session::~Session() {
  {
    const std::scoped_lock lock(orders_mutex_);
    if (!order_) order_ = {Signal::kFarewell};
  }
  ordered_.notify_one();
}

void Session::set_previous_host(std::string host) {
  const std::scoped_lock lock(orders_mutex_);
  previous_host_ = std::move(host);
}

// A mutex is not fair, and a thread that polls would take it back before the keeper woke.
std::unique_lock<std::mutex> Session::hold_library() {
  const std::scoped_lock turn(turnstile_);
  return std::unique_lock(library_mutex_);
}

void Session::use(const std::function<void(Library&)>& work) {
  try {
    const auto held = hold_library();
    work(*library_);
  } catch (const std::exception& error) {
    // MPI may still be using the caller's buffers, so the stack must not unwind.
    launch_.say(fmt::format("{}; another process may have died", error.what()));
    order_end({Signal::kBroken, 1});
  }
}

void Session::abandon(int status) { order_end({Signal::kAbandoned, status}); }

void Session::order_end(Signal notice) {
  {
    const std::scoped_lock lock(orders_mutex_);
    if (!order_) order_ = notice;
  }
  ordered_.notify_one();
  for (;;) std::this_thread::sleep_for(1h);
}

void Session::keep(std::promise<void>& started) {
  try {
    start();
  } catch (const std::exception& error) {
    started.set_exception(std::make_exception_ptr(Error(launch_.signed_message(error.what()))));
    return;
  }
  started.set_value();
  tend();
  watchdog_.expect(launch_.timeout, fmt::format("the work is done, but MPI did not shut down within {:g} s; another "
                                                "process may have died or stopped",
                                                launch_.timeout.count()));
  library_->finalise();
}

void Session::start() {
  watchdog_.expect(launch_.timeout,
                   fmt::format("MPI did not start within {:g} s (NCCL_SKEW_MPI_TIMEOUT); all {} processes have to run "
                               "this command, and reach each other. {}",
                               launch_.timeout.count(), launch_.size, kToRunAlone));
  library_ = open_library(launch_.libraries);
  library_->initialise();
  const std::size_t size = library_->size();
  if (size == launch_.size) {
    launch_.me = library_->rank();
    return;
  }
  library_->finalise();
  throw Error(
      "MPI sees {} of the {} processes, so its library does not suit the launcher; {}, or set "
      "NCCL_SKEW_MPI to the path of a library that does",
      size, launch_.size,
      launch_.slurm ? "give srun --mpi=pmix for Open MPI or --mpi=pmi2 for MPICH"
                    : "use the mpirun that came with the library");
}

std::optional<Session::Signal> Session::next_order() {
  std::unique_lock lock(orders_mutex_);
  ordered_.wait_for(lock, kTick, [&] { return order_.has_value(); });
  return order_;
}

// Returns once this process and the one before it have both said farewell, so that no signal is left unreceived.
void Session::tend() {
  const std::string stuck =
      fmt::format("a call to MPI has not returned for {:g} s (NCCL_SKEW_MPI_TIMEOUT)", launch_.timeout.count());
  const Seconds between_beats = std::min<Seconds>(launch_.timeout / 10, 1s);
  Stopwatch since_beat;
  silence_ = {};
  for (bool left = false;;) {
    watchdog_.expect(launch_.timeout, stuck);
    const std::optional<Signal> order = next_order();
    const auto held = hold_library();
    if (order && order->kind != Signal::kFarewell) end(*order, true);
    try {
      if (!left && (order || (all_sent() && since_beat.read() >= between_beats))) {
        send(order.value_or(Signal{Signal::kBeat}), 1);
        since_beat = {};
        left = order.has_value();
      }
      listen();
      if (left && previous_left_ && all_sent()) return;
    } catch (const std::exception& error) {
      launch_.say(fmt::format("{}; another process may have died", error.what()));
      end({Signal::kBroken, 1}, true);
    }
    if (left) std::this_thread::sleep_for(1ms);
  }
}

void Session::send(Signal signal, std::size_t places_on) {
  Sending& sending = sending_.emplace_back(Sending{signal, {}});
  try {
    sending.request = library_->send({reinterpret_cast<const char*>(&sending.signal), sizeof signal},
                                     (launch_.me + places_on) % launch_.size, kSignalTag);
  } catch (...) {
    sending_.pop_back();
    throw;
  }
}

bool Session::all_sent() {
  for (auto at = sending_.begin(); at != sending_.end();)
    at = library_->done(at->request) ? sending_.erase(at) : std::next(at);
  return sending_.empty();
}

void Session::listen() {
  for (Signal signal{}; library_->take({reinterpret_cast<char*>(&signal), sizeof signal}, kSignalTag);) {
    if (signal.kind == Signal::kAbandoned || signal.kind == Signal::kBroken) end(signal, false);
    if (signal.kind == Signal::kFarewell) previous_left_ = true;
    silence_ = {};
  }
  if (silence_.read() < launch_.timeout) return;
  {
    const std::scoped_lock lock(orders_mutex_);
    launch_.say(fmt::format(
        "process {}{} has not been heard from for {:g} s (NCCL_SKEW_MPI_TIMEOUT); it has died, is stopped or cannot be "
        "reached",
        (launch_.me + launch_.size - 1) % launch_.size, previous_host_.empty() ? "" : " on " + previous_host_,
        launch_.timeout.count()));
  }
  end({Signal::kBroken, 1}, true);
}

// The keeper holds the library from here on, which halts any other thread that is exchanging.
void Session::end(Signal notice, bool own) {
  watchdog_.expect(kEnding, "", notice.status);
  clean_up();
  for (std::size_t places = 1; places < launch_.size; places *= 2) {
    try {
      send(notice, places);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): that process is dead, and the others are still told
    }
  }
  const bool broken = notice.kind == Signal::kBroken;
  try {
    for (Stopwatch waited; (!all_sent() || broken) && waited.read() < kSpreading;) std::this_thread::sleep_for(1ms);
  } catch (const Error&) {
    std::this_thread::sleep_for(kSpreading);
  }
  // After MPI_Finalize a launcher passes the status on as it is. But that needs every process, and only MPI_Abort
  // makes srun kill one that is stopped.
  if (!broken) {
    discard_standard_output();
    library_->finalise();
  } else if (own) {
    library_->abort(notice.status);
  } else {
    std::this_thread::sleep_for(kSpreading);
  }
  force_exit(notice.status);
}

}  // namespace nccl_skew::mpi
