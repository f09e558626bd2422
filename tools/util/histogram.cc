#include "histogram.h"

#include <bit>

namespace nccl_skew {
namespace {

constexpr int kFinestBits = 6;  // values below 512 ns go in steps of 64

// A bucket's width is at most 2^24 of its units, so that it can count 500 billion values.
int unit_bits(int bucket) { return std::max(std::abs(bucket) / Histogram::kPerOctave - 1 + kFinestBits - 24, 0); }

Nanos edge_of(int bucket) {
  return bucket < 0 ? wrapping_sub(0, Histogram::lower_edge(-bucket)) : Histogram::lower_edge(bucket);
}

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

Total Histogram::Bucket::sum() const {
  return Total{edge_of(index)} * count + Total{beyond} * (Total{1} << unit_bits(index));
}

// Most values fall in the middle, where no bucket is missing. Elsewhere the search has no branch to mispredict.
Histogram::Bucket& Histogram::bucket(int index) {
  if (const std::size_t middle = buckets_.size() / 2; middle > 0) {
    const std::size_t guess = middle + static_cast<std::size_t>(index - buckets_[middle].index);
    if (guess < buckets_.size() && buckets_[guess].index == index) return buckets_[guess];
  }
  std::size_t at = 0;
  for (std::size_t size = buckets_.size(); size > 1; size -= size / 2)
    at += size / 2 * static_cast<std::size_t>(buckets_[at + size / 2].index <= index);
  if (at < buckets_.size() && buckets_[at].index == index) return buckets_[at];
  if (at < buckets_.size() && buckets_[at].index < index) ++at;
  // There are millions of histograms, so they grow by less than a vector would.
  if (buckets_.size() == buckets_.capacity()) buckets_.reserve(buckets_.size() + buckets_.size() / 4 + 4);
  return *buckets_.insert(buckets_.begin() + static_cast<std::ptrdiff_t>(at), {index});
}

void Histogram::add(Nanos value) {
  const int index = bucket_of(value);
  Bucket& target = bucket(index);
  ++target.count;
  target.beyond += (value - edge_of(index)) >> unit_bits(index);
  max_ = count_++ == 0 ? value : std::max(max_, value);
}

Histogram Histogram::below(Nanos size) const {
  if (size > max_) return *this;
  Histogram rest;
  for (const Bucket& bucket : buckets_) {
    if (bucket.index >= bucket_of(size)) break;
    rest.buckets_.push_back(bucket);
    rest.count_ += bucket.count;
    rest.max_ = bucket.mean();
  }
  return rest;
}

void Histogram::merge(const Histogram& other) {
  if (other.count_ == 0) return;
  for (const Bucket& source : other.buckets_) {
    Bucket& target = bucket(source.index);
    target.count += source.count;
    target.beyond += source.beyond;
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
