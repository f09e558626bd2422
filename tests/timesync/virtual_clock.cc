// Preloaded into time daemons and the watcher, it gives them a system clock of their own, which a real servo can steer
// without touching the machine's. It can also lengthen the path from a process, in that one direction.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/timex.h>

#include <cstdint>
#include <cstdlib>
#include <ctime>

namespace {

constexpr std::int64_t kSecond = 1'000'000'000;

// The file that VIRTUAL_CLOCK names. All is in nanoseconds, or ppb.
struct State {
  std::int64_t since;
  std::int64_t ahead;  // of the machine's clock, then
  std::int64_t crystal;
  std::int64_t correction;
  std::int64_t delay;

  std::int64_t ahead_at(std::int64_t time) const { return ahead + (time - since) * (crystal + correction) / kSecond; }
};

State& state() {
  static auto* const mapped = static_cast<State*>(mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED,
                                                       open(secure_getenv("VIRTUAL_CLOCK"), O_RDWR), 0));
  return *mapped;
}

void translate(timespec& time, std::int64_t less = 0) {
  const std::int64_t real = time.tv_sec * kSecond + time.tv_nsec;
  const std::int64_t own = real + state().ahead_at(real) - less;
  time = {own / kSecond, own % kSecond};
}

void translate_stamps(msghdr* message, int flags) {
  for (cmsghdr* part = CMSG_FIRSTHDR(message); part != nullptr; part = CMSG_NXTHDR(message, part)) {
    if (part->cmsg_level == SOL_SOCKET && (part->cmsg_type == SO_TIMESTAMPING || part->cmsg_type == SO_TIMESTAMPNS))
      translate(*reinterpret_cast<timespec*>(CMSG_DATA(part)), (flags & MSG_ERRQUEUE) != 0 ? state().delay : 0);
  }
}

int real_clock(clockid_t clock, timespec* time) {
  static const auto next = reinterpret_cast<decltype(&clock_gettime)>(dlsym(RTLD_NEXT, "clock_gettime"));
  return next(clock, time);
}

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  const int status = real_clock(clock, time);
  if (clock == CLOCK_REALTIME) translate(*time);
  return status;
}

extern "C" int clock_adjtime(clockid_t, timex* change) noexcept {
  timespec time{};
  real_clock(CLOCK_REALTIME, &time);
  const std::int64_t now = time.tv_sec * kSecond + time.tv_nsec;
  State next = state();
  next.ahead = next.ahead_at(now);
  next.since = now;
  if ((change->modes & ADJ_SETOFFSET) != 0) next.ahead += change->time.tv_sec * kSecond + change->time.tv_usec;
  if ((change->modes & ADJ_FREQUENCY) != 0) next.correction = change->freq * 1000 / 65536;
  // Each microsecond of a 10 ms tick is 100 ppm.
  if ((change->modes & ADJ_TICK) != 0) next.correction += (change->tick - 10'000) * 100'000;
  state() = next;
  *change = {.freq = next.correction * 65536 / 1000, .tolerance = 500 << 16, .tick = 10'000};
  return 0;
}

extern "C" ssize_t recvmsg(int socket, msghdr* message, int flags) {
  static const auto next = reinterpret_cast<decltype(&recvmsg)>(dlsym(RTLD_NEXT, "recvmsg"));
  const ssize_t size = next(socket, message, flags);
  if (size >= 0) translate_stamps(message, flags);
  return size;
}

extern "C" int recvmmsg(int socket, mmsghdr* messages, unsigned most, int flags, timespec* patience) {
  static const auto next = reinterpret_cast<decltype(&recvmmsg)>(dlsym(RTLD_NEXT, "recvmmsg"));
  const int count = next(socket, messages, most, flags, patience);
  for (int i = 0; i < count; ++i) translate_stamps(&messages[i].msg_hdr, flags);
  return count;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility pop
