#include "samplers/host/phases.h"

#include <algorithm>
#include <cstring>

#include "nccl_skew/marks.h"

namespace nccl_skew::plugin {

void Phases::mark(int kind, const char* name, std::int64_t step) {
  const std::string_view phase(name != nullptr ? name : "", name != nullptr ? strnlen(name, kLongestName) : 0);
  const std::lock_guard lock(mutex_);
  if (kind == NCCL_SKEW_MARK_STEP) {
    step_ = std::max<std::int64_t>(step, -1);
  } else if (kind == NCCL_SKEW_MARK_BEGIN) {
    if (open_.size() == kDeepest) open_.erase(open_.begin());
    open_.emplace_back(phase);
  } else {
    // By name, since threads need not end theirs in order.
    const auto last = std::find(open_.rbegin(), open_.rend(), phase);
    if (kind != NCCL_SKEW_MARK_END || last == open_.rend()) return;
    open_.erase(std::next(last).base());
  }
  post();
}

void Phases::post() {
  const RawTime now = raw_now();
  if (now - window_ >= kWindow) {
    window_ = now;
    posted_ = 0;
  }
  if (posted_ == kMarksInAWindow) return;
  const bool cut = ++posted_ == kMarksInAWindow;
  if (recording_.active()) recording_.post(trace::Mark{now, step_, cut || open_.empty() ? "" : open_.back(), cut});
}

}  // namespace nccl_skew::plugin
