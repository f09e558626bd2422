#include "samplers/host/thread_watch.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "nccl_skew/file.h"
#include "nccl_skew/number.h"

namespace nccl_skew::plugin {

namespace {

// No descriptor is kept: a job that closes all of them would have its next file closed by us.
std::string_view read_line(const std::string& path, std::span<char> room) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return {room.data(), static_cast<std::size_t>(std::max<ssize_t>(read(file.get(), room.data(), room.size()), 0))};
}

// Takes fields off the front, and gives the last of them.
std::uint64_t take_fields(std::string_view& line, int count) {
  std::string_view field;
  for (; count > 0; --count) {
    field = line.substr(0, line.find(' '));
    line.remove_prefix(std::min(field.size() + 1, line.size()));
  }
  return take_number<std::uint64_t>(field).value_or(0);
}

}  // namespace

ThreadWatch::ThreadWatch(pid_t thread)
    : thread_(thread), folder_("/proc/self/task/" + std::to_string(thread)), last_(read()) {}

// proc_pid_stat(5) numbers the fields. The second is the thread's name, which may hold anything.
std::optional<ThreadWatch::Reading> ThreadWatch::read() const {
  std::array<char, 1024> room;
  Reading now;
  std::string_view line = read_line(folder_ + "/schedstat", room);
  now.ran = static_cast<Nanos>(take_fields(line, 1));
  now.queued = static_cast<Nanos>(take_fields(line, 1));
  line = read_line(folder_ + "/stat", room);
  const std::size_t name_end = line.rfind(") ");
  if (now.ran == 0 || name_end == std::string_view::npos) return std::nullopt;
  line.remove_prefix(name_end + 2);
  now.blocked =
      line.starts_with('D') && !read_small_file(folder_ + "/syscall").starts_with(std::to_string(SYS_ioctl) + " ");
  now.minor_faults = take_fields(line, 10 - 2);
  now.major_faults = take_fields(line, 12 - 10);

  return now;
}

// The kernel does not time I/O by default, nor ever a network file system's. So a thread that is found blocked is taken
// to have been so for the whole interval, which is right on average.
std::optional<trace::ThreadSample> ThreadWatch::sample(Nanos elapsed) {
  const std::optional<Reading> before = std::exchange(last_, read());
  if (!before || !last_) return std::nullopt;
  const Reading& now = *last_;
  return trace::ThreadSample{.queued_ns = now.queued - before->queued,
                             .io_ns = now.blocked ? elapsed : 0,
                             .major_faults = static_cast<std::uint32_t>(now.major_faults - before->major_faults),
                             .minor_faults = static_cast<std::uint32_t>(now.minor_faults - before->minor_faults)};
}

}  // namespace nccl_skew::plugin
