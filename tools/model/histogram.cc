#include "model/histogram.h"

#include <bit>

namespace nccl_skew {
namespace {

constexpr int kFinestBits = 6;  // values below 512 ns go in steps of 64

}  // namespace

int Histogram::bucket_of(Nanos value) {
  const std::uint64_t size =
      (value < 0 ? 0 - static_cast<std::uint64_t>(value) : static_cast<std::uint64_t>(value)) >> kFinestBits;
  const int shift = std::max(static_cast<int>(std::bit_width(size)) - 4, 0);
  const int index = shift * kPerOctave + static_cast<int>(size >> shift);
  return value < 0 ? -index : index;
}

Nanos Histogram::lower_edge(int bucket) {
  const int shift = std::max(bucket / kPerOctave - 1, 0);
  return static_cast<Nanos>(static_cast<std::uint64_t>(bucket - shift * kPerOctave) << (shift + kFinestBits));
}

Histogram::Bucket& Histogram::bucket(int index) {
  const auto at =
      std::partition_point(buckets_.begin(), buckets_.end(), [&](const Bucket& b) { return b.index < index; });
  return at != buckets_.end() && at->index == index ? *at : *buckets_.insert(at, {index});
}

void Histogram::add(Nanos value) {
  Bucket& target = bucket(bucket_of(value));
  ++target.count;
  target.sum += value;
  max_ = count_++ == 0 ? value : std::max(max_, value);
}

void Histogram::merge(const Histogram& other) {
  if (other.count_ == 0) return;
  for (const Bucket& source : other.buckets_) {
    Bucket& target = bucket(source.index);
    target.count += source.count;
    target.sum += source.sum;
  }
  max_ = count_ == 0 ? other.max_ : std::max(max_, other.max_);
  count_ += other.count_;
}

std::uint64_t Histogram::count_from(int bucket) const {
  std::uint64_t count = 0;
  for (auto at = buckets_.rbegin(); at != buckets_.rend() && at->index >= bucket; ++at) count += at->count;
  return count;
}

Nanos Histogram::median_from(int bucket) const { return nth(count_ - (count_from(bucket) + 1) / 2); }

Nanos Histogram::nth(std::uint64_t position) const {
  for (const Bucket& candidate : buckets_) {
    if (position < candidate.count) return candidate.mean();
    position -= candidate.count;
  }
  return max_;
}

}  // namespace nccl_skew
