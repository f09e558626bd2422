#include "excess.h"

#include <utility>

namespace nccl_skew {
namespace {

constexpr std::size_t kKept = 64;

bool larger(const Occurrence& a, const Occurrence& b) { return std::tie(a.size, a.time) > std::tie(b.size, b.time); }
int half_octave_of(Nanos size) { return Histogram::bucket_of(size) / (Histogram::kPerOctave / 2); }

std::vector<std::uint64_t> distances(const std::vector<Occurrence>& occurrences) {
  std::vector<std::uint64_t> found;
  for (std::size_t i = 1; i < occurrences.size(); ++i)
    found.push_back(occurrences[i].ordinal - occurrences[i - 1].ordinal);
  return found;
}

// Stray noise before or after a run of occurrences would stretch it.
void trim_strays(std::vector<Occurrence>& occurrences) {
  const std::uint64_t limit = 4 * median(distances(occurrences)) + 1;
  while (occurrences.size() > 4 && occurrences[1].ordinal - occurrences[0].ordinal > limit)
    occurrences.erase(occurrences.begin());
  while (occurrences.size() > 4 && occurrences.back().ordinal - occurrences.end()[-2].ordinal > limit)
    occurrences.pop_back();
}

// Only the largest occurrences are kept, so the distances between them are multiples of the period.
std::uint64_t find_period(const std::vector<Occurrence>& occurrences, double mean_distance) {
  const auto all = distances(occurrences);
  const auto guess = static_cast<std::uint64_t>(std::lround(mean_distance));
  for (const std::uint64_t period : {median(all), guess}) {
    if (all.size() < 2 || period < 2 || (all.size() == 2 && all[0] != all[1])) continue;
    const auto fitting = std::ranges::count_if(all, [&](std::uint64_t distance) { return distance % period == 0; });
    if (as_real(fitting) >= 0.8 * as_real(all.size())) return period;
  }
  return 0;
}

}  // namespace

Histogram Peaks::sizes() const {
  Histogram all = closed_;
  if (open_) all.add(peak_);
  return all;
}

void Peaks::collapse() {
  if (closed_.count() > 0) peak_ = open_ ? std::max(peak_, closed_.max()) : closed_.max();
  open_ = open_ || closed_.count() > 0;
  closed_ = {};
}

void Excess::collapse_steps() {
  if (!std::exchange(repeats_, true)) peaks_.closed_ = sizes_;
  peaks_.collapse();
}

Peaks Peaks::below(Nanos size) const {
  Peaks rest;
  rest.closed_ = sizes().below(size);
  return rest;
}

void Excess::add(const Occurrence& occurrence, std::uint32_t step) {
  if (!repeats_ && sizes_.count() > 0 && step == peaks_.step_) {
    repeats_ = true;
    peaks_.closed_ = sizes_;
  }
  repeats_ ? peaks_.add(step, occurrence.size) : void(peaks_.step_ = step);
  add(occurrence);
}

Excess Excess::below(Nanos size) const {
  Excess rest = *this;
  rest.sizes_ = sizes_.below(size);
  rest.peaks_ = peaks_.below(size);
  std::erase_if(rest.largest_,
                [&](const Occurrence& o) { return Histogram::bucket_of(o.size) >= Histogram::bucket_of(size); });
  std::ranges::make_heap(rest.largest_, larger);
  std::erase_if(rest.spans_, [&](const Span& span) { return span.half_octave > half_octave_of(size); });
  return rest;
}

void Excess::add(Occurrence occurrence) {
  usual_ = wrapping_add(usual_, occurrence.usual);
  occurrence.ordinal = sizes_.count();
  sizes_.add(occurrence.size);
  if (occurrence.size < threshold::kSmallestExcess) return;
  keep(occurrence);
  extend(Span::of(occurrence, occurrence));
}

void Excess::merge(const Excess& other) {
  sizes_.merge(other.sizes_);
  usual_ = wrapping_add(usual_, other.usual_);
  for (const Occurrence& occurrence : other.largest_) keep(occurrence);
  for (const Span& span : other.spans_) extend(span);
}

void Excess::keep(const Occurrence& occurrence) {
  if (largest_.size() == kKept) {
    if (!larger(occurrence, largest_.front())) return;
    std::pop_heap(largest_.begin(), largest_.end(), larger);
    largest_.pop_back();
  }
  if (largest_.size() == largest_.capacity()) largest_.reserve(std::min(kKept, largest_.size() * 3 / 2 + 2));
  largest_.push_back(occurrence);
  std::push_heap(largest_.begin(), largest_.end(), larger);
}

Excess::Span Excess::Span::of(const Occurrence& first, const Occurrence& last) {
  return {first.time, first.size, last.time, first.ordinal, last.ordinal, half_octave_of(first.size)};
}

void Excess::Span::extend(const Span& other) {
  if (other.first_time < first_time)
    std::tie(first_time, first_size, first_ordinal) = std::tie(other.first_time, other.first_size, other.first_ordinal);
  if (other.last_time <= last_time) return;
  last_time = other.last_time;
  last_ordinal = other.last_ordinal;
}

void Excess::extend(const Span& span) {
  const auto own = std::ranges::find_if(spans_, [&](const Span& s) { return s.half_octave == span.half_octave; });
  own != spans_.end() ? own->extend(span) : spans_.push_back(span);
}

std::vector<Occurrence> Excess::occurrences_from(Nanos size) const {
  std::vector<Occurrence> found;
  std::copy_if(largest_.begin(), largest_.end(), std::back_inserter(found),
               [&](const Occurrence& o) { return o.size >= size; });
  std::sort(found.begin(), found.end(), [](const Occurrence& a, const Occurrence& b) { return a.time < b.time; });
  return found;
}

Timing Excess::timing_from(Nanos size) const {
  std::vector<Occurrence> occurrences = occurrences_from(size);
  if (occurrences.empty()) return {};
  const bool all_kept = occurrences.size() < kKept;
  if (all_kept) trim_strays(occurrences);
  Span span = Span::of(occurrences.front(), occurrences.back());
  for (const Span& other : spans_) {
    if (!all_kept && other.half_octave >= half_octave_of(size)) span.extend(other);
  }
  const double count = as_real(all_kept ? occurrences.size() : sizes_.count_from(Histogram::bucket_of(size)));
  const double chances = std::abs(as_real(span.last_ordinal) - as_real(span.first_ordinal)) + 1;

  Timing timing{span.first_time - span.first_size, span.last_time};
  if (count <= 2) {
    timing.pattern = Pattern::kOneOff;
  } else if (count >= 0.75 * chances) {
    timing.pattern = Pattern::kSteady;
  } else if (timing.period = find_period(occurrences, (chances - 1) / (count - 1)); timing.period != 0) {
    timing.pattern = Pattern::kPeriodic;
  }
  return timing;
}

}  // namespace nccl_skew
