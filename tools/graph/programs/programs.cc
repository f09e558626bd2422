#include "programs.h"

namespace nccl_skew {
namespace {

constexpr std::size_t kSamples = 64;  // ranks, of the whole job
constexpr std::size_t kFewestOfARole = 4;
constexpr std::size_t kMostOfARole = 16;
constexpr std::size_t kEnoughSteps = 32;
// A pattern that holds at first may be one layer of a longer step.
constexpr std::size_t kFewestKernels = 1 << 11;
constexpr std::size_t kMostKernels = 1 << 14;

}  // namespace

const Program& Programs::of(Index rank) const {
  static const Program kNone;
  const auto found = programs_.find(roles_.of(rank));
  return found != programs_.end() ? found->second : kNone;
}

// Evenly over a role, and the rank that waits least: where the others queue behind it, only it shows the compute.
void Programs::choose_samples(const TimedCalls& timed_calls) {
  std::map<Index, std::pair<Total, Index>> latest;
  const auto offer = [&](Index role, std::pair<Total, Index> candidate) {
    auto& held = latest.try_emplace(role, candidate).first->second;
    held = std::min(held, candidate);
  };
  for (const Index rank : shard_.ranks()) {
    Total wait = 0;
    for (const TimedCall& timed : timed_calls.by_rank[rank]) wait += timed.release - timed.node.arrival;
    if (!timed_calls.by_rank[rank].empty()) offer(roles_.of(rank), {wait, rank});
  }
  struct Offer {
    Total wait;
    Index rank;
  };
  std::vector<Offer> offers;
  for (const auto& [role, candidate] : latest) offers.push_back({candidate.first, candidate.second});
  for (const auto& [wait, rank] : shard_.workers().to_all(offers)) offer(roles_.of(rank), {wait, rank});

  std::map<Index, std::vector<Index>> members;
  for (Index rank = 0; rank < shard_.job().ranks.size(); ++rank) members[roles_.of(rank)].push_back(rank);
  sampled_.clear();
  for (const auto& [role, ranks] : members) {
    const std::size_t count =
        std::min(std::clamp(kSamples / members.size(), kFewestOfARole, kMostOfARole), ranks.size());
    for (std::size_t i = 0; i < count; ++i) sampled_.push_back(ranks[i * ranks.size() / count]);
    if (latest.contains(role)) sampled_.push_back(latest[role].second);
  }
  sort_unique(sampled_);
  lessons_.clear();
}

void Programs::learn(ByRank<Chain>& chains) {
  Workers& workers = shard_.workers();
  std::vector<std::pair<Index, std::vector<KernelNode>>> parts;
  for (const Index rank : sampled_) {
    if (!shard_.has(rank)) continue;
    const std::span fresh = chains[rank].fresh().first(std::min(chains[rank].fresh().size(), kMostKernels));
    parts.emplace_back(rank, std::vector(fresh.begin(), fresh.end()));
  }
  for (auto& [rank, kernels] : workers.to_leader(std::move(parts))) {
    auto& held = lessons_[roles_.of(rank)].samples[rank];
    if (held.size() < kMostKernels) append(held, kernels);
  }

  std::vector<std::pair<Index, Program>> learned;
  bool enough = true;
  for (auto& [role, lesson] : lessons_) {
    std::size_t size = 0;
    for (const auto& [rank, kernels] : lesson.samples) size = std::max(size, kernels.size());
    std::size_t step = of(role).positions().size();
    if (size > lesson.learned_from + lesson.learned_from / 2) {
      lesson.learned_from = size;
      std::vector<std::vector<KernelNode>> samples = values_of(lesson.samples);
      if (Program program = learn_program(samples); !program.positions().empty()) {
        step = program.positions().size();
        learned.emplace_back(role, std::move(program));
      }
    }
    if (step == 0) step = kMostKernels;
    enough = enough && size >= std::clamp(kEnoughSteps * step, kFewestKernels, kMostKernels);
  }
  for (auto& [role, program] : workers.broadcast(std::move(learned))) {
    // A segment may be shorter than a step, and then has no landmark to find its place by.
    const auto token = &Program::Position::token;
    const bool same_step = std::ranges::equal(program.positions(), programs_[role].positions(), {}, token, token);
    programs_[role] = std::move(program);
    for (const Index rank : shard_.ranks()) {
      if (roles_.of(rank) == role && !same_step) cursors_[rank].next = kNobody;
    }
  }
  if (!workers.broadcast(enough)) return;
  sampled_.clear();
  lessons_.clear();
}

void Programs::label(const TimedCalls& timed_calls, ByRank<Chain>& chains) {
  if (std::exchange(roles_version_, roles_.version()) != roles_.version()) {
    programs_.clear();
    for (Program::Cursor& cursor : cursors_) cursor.next = kNobody;
    due_ = true;
  }
  if (std::exchange(due_, false)) choose_samples(timed_calls);
  if (!sampled_.empty()) learn(chains);

  std::int64_t fit = 0;
  for (const Index rank : shard_.ranks()) {
    const std::span kernels = chains[rank].fresh();
    fit += std::ssize(kernels) - 4 * static_cast<std::int64_t>(of(rank).label(kernels, cursors_[rank]));
  }
  misfits_ = shard_.workers().reduce(fit, std::plus()) < 0 && sampled_.empty() ? misfits_ + 1 : 0;
  if (misfits_ < patience_) return;
  due_ = true;
  patience_ *= 2;
}

}  // namespace nccl_skew
