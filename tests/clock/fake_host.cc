// Preloaded to give a process the NICs and PTP clocks of another host, from the folder RIG_PHC_ROOT.
//
// dev/ptpN holds "OFFSET_NS DRIFT_PPB BEST_METHOD STATE", read afresh at each ioctl. The clock is the raw clock plus
// that offset and drift. The methods are precise, extended-raw, extended and basic; the states are running, frozen,
// busy, no-ptm, gone and forbidden. ethtool/NAME holds an interface's PHC index. Each reading adds its raw time to
// `reads`. With a file `full`, every file system seems to be.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/ptp_clock.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string>

#define INTERPOSED extern "C" [[gnu::visibility("default")]]

namespace {

constexpr long long kSecond = 1'000'000'000;

std::string root() {
  const char* folder = std::getenv("RIG_PHC_ROOT");
  return folder != nullptr ? folder : "";
}

// NCCL passes null for an interface with no device, although the headers promise the compiler otherwise.
std::string redirected(const char* asked) {
  const char* volatile given = asked;
  std::string path = given != nullptr ? given : "";
  for (const char* prefix : {"/dev/ptp", "/sys/class/ptp", "/sys/class/net", "/sys/class/infiniband",
                             "/sys/bus/pci/devices", "/sys/fs/cgroup"}) {
    if (path.starts_with(prefix)) return root() + path;
  }
  return path;
}

int open_plainly(const std::string& path, int flags, int mode = 0) {
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path.c_str(), flags, mode));
}

int fail(int error) {
  errno = error;
  return -1;
}

long long now(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

ptp_clock_time stamp(long long time) { return {time / kSecond, static_cast<unsigned>(time % kSecond), 0}; }

struct Device {
  long long offset = 0;
  long long drift = 0;
  std::string method;
  std::string state;

  explicit Device(int file) {
    char text[128] = {};
    if (pread(file, text, sizeof text - 1, 0) <= 0) return;
    char* rest = nullptr;
    offset = std::strtoll(text, &rest, 10);
    drift = std::strtoll(rest, &rest, 10);
    char words[2][32] = {};
    if (std::sscanf(rest, "%31s %31s", words[0], words[1]) != 2) return;
    method = words[0];
    state = words[1];
  }
  ptp_clock_time at(long long raw) const {
    return stamp(state == "frozen"
                     ? offset
                     : offset + raw + static_cast<long long>(static_cast<__int128_t>(raw) * drift / kSecond));
  }
  void bracket(ptp_clock_time* three, clockid_t clock) const {
    three[0] = stamp(now(clock));
    three[1] = at(now(CLOCK_MONOTONIC_RAW));
    three[2] = stamp(now(clock));
  }
};

int read_clock(int file, unsigned long request, void* argument) {
  const Device device(file);
  if (device.state == "gone") return fail(ENODEV);
  if (device.state == "busy") return fail(EBUSY);
  unsigned samples = 1;
  if (request == PTP_SYS_OFFSET_PRECISE) {
    if (device.state == "no-ptm") return fail(EBUSY);
    if (device.method != "precise") return fail(EOPNOTSUPP);
    const long long raw = now(CLOCK_MONOTONIC_RAW);
    *static_cast<ptp_sys_offset_precise*>(argument) = {device.at(raw), stamp(now(CLOCK_REALTIME)), stamp(raw), {}};
  } else if (request == PTP_SYS_OFFSET_EXTENDED) {
    auto* answer = static_cast<ptp_sys_offset_extended*>(argument);
    clockid_t clock = 0;
    std::memcpy(&clock, static_cast<char*>(argument) + sizeof answer->n_samples, sizeof clock);
    if (device.method == "basic") return fail(EOPNOTSUPP);
    if (device.method == "extended" && clock != CLOCK_REALTIME) return fail(EINVAL);
    samples = answer->n_samples;
    device.bracket(answer->ts[0], clock);
  } else {
    samples = static_cast<ptp_sys_offset*>(argument)->n_samples;
    device.bracket(static_cast<ptp_sys_offset*>(argument)->ts, CLOCK_REALTIME);
  }
  const int log = open_plainly(root() + "/reads", O_WRONLY | O_APPEND | O_CREAT, 0644);
  while (samples-- > 0) dprintf(log, "%lld\n", now(CLOCK_MONOTONIC_RAW));
  close(log);
  return 0;
}

int answer_ethtool(const ifreq& request) {
  const int file = open_plainly(root() + "/ethtool/" + request.ifr_name, O_RDONLY);
  char text[16] = {};
  if (file < 0) return fail(ENODEV);
  if (read(file, text, sizeof text - 1) < 0 || close(file) != 0) return -1;
  reinterpret_cast<ethtool_ts_info*>(request.ifr_data)->phc_index = static_cast<int>(std::strtol(text, nullptr, 10));
  return 0;
}

}  // namespace

INTERPOSED int open(const char* path, int flags, ...) {
  va_list more;
  va_start(more, flags);
  const int mode = va_arg(more, int);
  va_end(more);
  const int file = open_plainly(redirected(path), flags, mode);
  if (file < 0 || root().empty() || !std::string_view(path).starts_with("/dev/ptp")) return file;
  if ((flags & O_ACCMODE) != O_RDONLY) std::abort();  // only a writer can steer a clock
  return Device(file).state == "forbidden" && close(file) == 0 ? fail(EACCES) : file;
}

INTERPOSED DIR* opendir(const char* path) {
  static const auto real = reinterpret_cast<DIR* (*)(const char*)>(dlsym(RTLD_NEXT, "opendir"));
  return real(redirected(path).c_str());
}

INTERPOSED char* realpath(const char* path, char* resolved) noexcept {
  static const auto real = reinterpret_cast<char* (*)(const char*, char*)>(dlsym(RTLD_NEXT, "realpath"));
  return real(redirected(path).c_str(), resolved);
}

INTERPOSED int statvfs(const char* path, struct statvfs* answer) noexcept {
  static const auto real = reinterpret_cast<int (*)(const char*, struct statvfs*)>(dlsym(RTLD_NEXT, "statvfs"));
  const int status = real(path, answer);
  if (!root().empty() && access((root() + "/full").c_str(), F_OK) == 0) answer->f_bavail = 0;
  return status;
}

INTERPOSED int ioctl(int file, unsigned long request, ...) noexcept {
  va_list more;
  va_start(more, request);
  void* argument = va_arg(more, void*);
  va_end(more);
  if (!root().empty()) {
    if (request == PTP_SYS_OFFSET_PRECISE || request == PTP_SYS_OFFSET_EXTENDED || request == PTP_SYS_OFFSET)
      return read_clock(file, request, argument);
    const auto* interface = static_cast<ifreq*>(argument);
    if (request == SIOCETHTOOL && reinterpret_cast<ethtool_ts_info*>(interface->ifr_data)->cmd == ETHTOOL_GET_TS_INFO)
      return answer_ethtool(*interface);
  }
  return static_cast<int>(syscall(SYS_ioctl, file, request, argument));
}
