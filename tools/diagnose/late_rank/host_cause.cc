#include "host_cause.h"

#include "text/format.h"

namespace nccl_skew {

namespace {

class Shares {
 public:
  explicit Shares(const StallSums& sums) : sums_(sums) {}

  double of(HostTime::Part part) const { return as_real(sums_.extra.parts[part]) / as_real(sums_.late); }
  double in(const char* phase) const { return as_real(sums_.extra.in(phase)) / as_real(sums_.late); }
  // Of a typical late launch.
  std::string time(double share) const {
    return format_duration(std::min(share, 1.0) * as_real(sums_.late) / as_real(sums_.launches));
  }
  std::int64_t count(HostTime::Part part) const {
    return sums_.extra.parts[part] / static_cast<std::int64_t>(sums_.launches);
  }

 private:
  const StallSums& sums_;
};

HostCause judge(const StallSums& sums) {
  const Shares shares(sums);
  const double queued = shares.of(HostTime::kQueued);
  const double io = shares.of(HostTime::kIo);
  const double gc = shares.in(trace::kGcPhase);
  const double loader = shares.in(trace::kLoaderPhase);
  const double marked = std::max(gc, loader);
  if (queued >= (marked >= threshold::kExplains ? threshold::kMostlyQueued : std::max(threshold::kExplains, io)))
    return shares.of(HostTime::kThrottled) >= threshold::kThrottledShare * queued ? HostCause::kCpuThrottled
                                                                                  : HostCause::kCpuContention;
  if (marked >= threshold::kExplains) return gc > loader ? HostCause::kGc : HostCause::kDataLoader;
  if (io >= threshold::kExplains) return HostCause::kIo;
  const bool watched = 10 * sums.watched >= 9 * sums.late;
  return watched && std::max({queued, io, marked}) < threshold::kExplainsLittle ? HostCause::kOwnCode
                                                                                : HostCause::kUnknown;
}

std::string describe_faults(const Shares& shares) {
  constexpr std::int64_t kManyMinor = 1000;
  if (const std::int64_t major = shares.count(HostTime::kMajorFaults); major > 0)
    return fmt::format(" It took {} more page faults from disk than the others.", format_thousands(major));
  const std::int64_t minor = shares.count(HostTime::kMinorFaults);
  return minor < kManyMinor
             ? ""
             : fmt::format(" It took {} more page faults than the others, as when memory is newly mapped.",
                           format_thousands(minor));
}

std::string advise(HostCause cause, const StallSums& sums, const std::string& host) {
  const Shares shares(sums);
  switch (cause) {
    case HostCause::kCpuContention:
      return fmt::format(
          "It launched late, after {} of waiting for a CPU: look on {} for other processes, too many threads, and "
          "ranks bound to the same cores.",
          shares.time(shares.of(HostTime::kQueued)), host);
    case HostCause::kCpuThrottled:
      return fmt::format(
          "It launched late, after {} in which its cgroup was out of CPU quota: raise the job's CPU limit on {}, or "
          "run fewer workers.",
          shares.time(shares.of(HostTime::kQueued)), host);
    case HostCause::kIo:
      return fmt::format(
          "It launched late, after {} of waiting for I/O: check what it reads or writes, and the disks and mounts of "
          "{}.{}",
          shares.time(shares.of(HostTime::kIo)), host, describe_faults(shares));
    case HostCause::kGc:
      return fmt::format(
          "It launched late, after {} of garbage collection: call gc.disable(), and gc.collect() at the same steps on "
          "every rank.",
          shares.time(shares.in(trace::kGcPhase)));
    case HostCause::kDataLoader:
      return fmt::format("It launched late, after waiting {} longer than the others for its data loader: {}.",
                         shares.time(shares.in(trace::kLoaderPhase)),
                         shares.of(HostTime::kIo) >= threshold::kExplains
                             ? "it reads the files itself, so give it workers"
                             : "give that more workers or prefetch, and check its data's source");
    default:
      return fmt::format(
          "It launched late, though it waited for neither a CPU nor I/O: the time went in the job's own code, or in a "
          "wait for its own GPU.{}{}",
          describe_faults(shares),
          sums.extra.phases.empty()
              ? " In Python, nccl_skew.torch.attach() tells garbage collection and data loading from the rest."
              : "");
  }
}

}  // namespace

HostVerdict explain_late_launches(const StallSums& sums, const std::string& host) {
  const HostCause cause = sums.late > 0 ? judge(sums) : HostCause::kUnknown;
  if (cause != HostCause::kUnknown) return {cause, advise(cause, sums, host)};
  return {cause, fmt::format("It launched late: check {} for CPU contention, data loading and garbage collection, or a "
                             "wait on its own GPU.",
                             host)};
}

}  // namespace nccl_skew
