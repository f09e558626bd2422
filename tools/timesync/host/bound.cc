#include "bound.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <tuple>

#include "text/format.h"
#include "util/error.h"
#include "util/numbers.h"

namespace nccl_skew::timesync {

namespace {

// A crystal's rate is within the first of true time's. It keeps its measured rate within the second for some seconds,
// and within the third for as long as it has no source.
constexpr double kAnyCrystal = 500e-6;
constexpr double kShortWander = 1e-6;
constexpr double kLongWander = 15e-6;
constexpr Nanos kShortTime = 10 * kSecond;

}  // namespace

Bound Bounder::follow(RawTime raw, WallTime time, Nanos error, const std::string& source) {
  // ptp4l takes the median of ten delays, so it is that long in showing a change of path.
  constexpr std::size_t kErrorsKept = 16;
  constexpr std::size_t kAnchorsKept = 64;
  if (source != source_) anchors_.clear();
  source_ = source;
  // The clock may have been stepped since the daemon last measured it, or led away by a path that has only begun to
  // grow. Either takes it off its own line against the raw clock.
  double strayed = 0;
  for (const std::size_t back : {std::size_t{1}, kErrorsKept / 2}) {
    if (anchors_.size() <= back) continue;
    const Bound& last = anchors_[anchors_.size() - back];
    const Bound& before = anchors_[anchors_.size() - std::min(2 * back, anchors_.size())];
    const double expected =
        as_real(last.time - before.time) * as_real(raw - last.raw) / as_real(std::max<Nanos>(last.raw - before.raw, 1));
    strayed = std::max(strayed, std::abs(as_real(time - last.time) - expected));
  }
  error = to_nanos(as_real(error) + strayed);
  errors_.push_back(error);
  if (errors_.size() > kErrorsKept) errors_.pop_front();
  // Meanwhile the servo takes the change for an offset, follows it, and may overshoot by the offset that it sees then.
  Bound bound{raw, time, to_nanos(as_real(std::ranges::max(errors_)) + as_real(error - std::ranges::min(errors_))), 0,
              kAnyCrystal};
  for (const Bound& anchor : anchors_) {
    const double span = as_real(raw - anchor.raw);
    const double growth =
        (as_real(anchor.error) + as_real(bound.error)) / span + (span > 120.0 * kSecond ? kLongWander : kShortWander);
    if (span > 0 && growth < bound.growth)
      std::tie(bound.rate, bound.growth) = std::pair(as_real(time - anchor.time) / span - 1, growth);
  }
  if (std::abs(bound.rate) > kAnyCrystal) std::tie(bound.rate, bound.growth) = std::pair(0, kAnyCrystal);
  anchors_.push_back(bound);
  if (anchors_.size() > kAnchorsKept) anchors_.pop_front();
  return bound;
}

std::optional<Bound> Bounder::hold(RawTime raw) const {
  if (anchors_.empty()) return std::nullopt;
  const Bound& last = anchors_.back();
  const double error = as_real(last.error) + last.growth * as_real(raw - last.raw) +
                       kLongWander * as_real(std::max<Nanos>(raw - last.raw - kShortTime, 0));
  return Bound{raw, last.time_at(raw), to_nanos(error) + 1, last.rate, last.growth + kLongWander};
}

// It is never made shorter, which would crash the jobs that have it mapped.
TimePage::TimePage(const std::string& path) {
  std::error_code ignored;
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  if (std::filesystem::create_directories(folder, ignored)) chmod(folder.c_str(), 0755);
  file_ = FileDescriptor(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0644));
  const off_t size = file_ ? lseek(file_.get(), 0, SEEK_END) : 0;
  if (size != 0 && size != sizeof *page_) throw Error(path + ": this is some other file, and would be overwritten");
  if (file_ && flock(file_.get(), LOCK_EX | LOCK_NB) != 0)
    throw Error(path + ": another watcher keeps this host's time");
  void* memory =
      file_ && fchmod(file_.get(), 0644) == 0 && (errno = posix_fallocate(file_.get(), 0, sizeof *page_)) == 0
          ? mmap(nullptr, sizeof *page_, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0)
          : MAP_FAILED;
  if (memory == MAP_FAILED)
    throw Error("cannot write {}: {}; NCCL_SKEW_TIME_FILE names another place", path, error_text(errno));
  page_ = static_cast<nccl_skew_time_page*>(memory);
  publish(std::nullopt);
}

TimePage::~TimePage() {
  publish(std::nullopt);
  munmap(page_, sizeof *page_);
}

void TimePage::publish(const std::optional<Bound>& bound) {
  const auto set = [](std::int64_t& field, std::int64_t value) { std::atomic_ref(field).store(value); };
  const Bound given = bound.value_or(Bound{});
  const std::int64_t writing = page_->sequence | 1;
  set(page_->sequence, writing);
  set(page_->version, NCCL_SKEW_TIME_VERSION);
  set(page_->raw, given.raw.ns);
  set(page_->time, given.time.ns);
  set(page_->error, given.error);
  set(page_->rate, to_nanos(given.rate * 1e9));
  set(page_->growth, to_nanos(given.growth * 1e9) + 2);
  set(page_->life, bound ? kShortTime : 0);
  set(page_->sequence, writing + 1);
}

}  // namespace nccl_skew::timesync
