#include "analysis.h"

#include <thread>
#include <utility>

#include "aligning.h"
#include "parallel/threads.h"
#include "util/memory.h"
#include "util/progress.h"

namespace nccl_skew {
namespace {

// For the calling thread, which is to hold the shard's calls.
void prepare_heap(const Shard& shard) {
  constexpr std::size_t kManyRanks = 256;
  constexpr std::size_t kBytesPerCall = 1200;  // at the peak, with what its rank keeps over the run
  const Job& job = shard.job();
  if (job.ranks.size() >= kManyRanks)
    prefer_huge_pages(segment_calls(job) / job.ranks.size() * shard.ranks().size() * kBytesPerCall);
}

// One worker's earlier stages, from the source's start to its end.
Losses read_all(Source& source, const Options& options, const Shard& shard, Measuring& measuring, Relay* relay) {
  if (source.readers() != nullptr) prepare_heap(shard);
  const std::unique_ptr<Source> part = source.part(shard);
  Source& own = part ? *part : source;
  Aligning aligning(shard, kAfterwards, measuring, relay);
  for (bool more = true; more;) {
    const std::optional<Nanos> read_to = own.advance(aligning.origins(), aligning.intake(), aligning.evidence());
    more = read_to.has_value();
    if (options.cancelled != nullptr && *options.cancelled) throw Error("cancelled");
    aligning.digest(read_to, own.capabilities());
  }
  return own.losses();
}

// What is left of a worker once it has read everything.
struct Part {
  Part(const Job& job, Workers& workers, const std::vector<Index>& processes, const Options& options,
       const ShardObserver& observer)
      : shard(job, workers, processes), measuring(shard, options, observer, std::nullopt) {}

  Shard shard;
  Measuring measuring;
  Losses losses;
};
using Parts = std::vector<std::unique_ptr<Part>>;

// Each worker gets a second thread for its earlier stages, and runs the later ones on the segment before.
void read_and_measure_apart(Source& source, const Options& options, WorkerPool& pool, const Parts& parts) {
  WorkerPool readers(parts.size());
  std::deque<Shard> shards;
  for (Workers& workers : readers.workers()) shards.emplace_back(source.job(), workers);
  std::vector<Relay> relays(parts.size());
  std::once_flag first;
  std::exception_ptr failure;  // all later ones follow from it
  const auto fail = [&] {
    std::call_once(first, [&] { failure = std::current_exception(); });
    for (Relay& relay : relays) relay.give_up();
  };
  const auto run = [&](WorkerPool& side, const std::function<void(std::size_t)>& work) {
    try {
      side.run([&](Workers& workers) {
        try {
          work(workers.me());
        } catch (...) {
          fail();
          throw;
        }
      });
    } catch (...) {
      fail();
    }
  };
  std::jthread reading([&] {
    run(readers, [&](std::size_t me) {
      parts[me]->losses = read_all(source, options, shards[me], parts[me]->measuring, &relays[me]);
      relays[me].close();
    });
  });
  run(pool, [&](std::size_t me) { relays[me].serve(); });
  reading.join();
  if (failure) std::rethrow_exception(failure);
}

ShardObserver assembling(const SegmentObserver& observer) {
  if (!observer) return {};
  return [&observer](const Layout& layout, const Alignment& alignment) {
    assemble(layout);
    if (layout.workers().leads()) observer(layout.segment(), alignment);
    layout.segment() = {};
  };
}

}  // namespace

struct Analysis::Stages {
  Stages(const Shard& shard, const Options& options, ShardObserver observer, std::optional<Nanos> window)
      : measuring(shard, options, std::move(observer), window),
        aligning(shard, window ? kLive : kAfterwards, measuring) {}

  Measuring measuring;
  Aligning aligning;
};

Analysis::Analysis(const Shard& shard, const Options& options, ShardObserver observer, std::optional<Nanos> window)
    : stages_(std::make_unique<Stages>(shard, options, std::move(observer), window)) {
  keep_freed_memory();
  prepare_heap(shard);
}
Analysis::~Analysis() = default;

Intake& Analysis::intake() { return stages_->aligning.intake(); }
Evidence& Analysis::evidence() { return stages_->aligning.evidence(); }
const std::vector<RawTime>& Analysis::origins() const { return stages_->aligning.origins(); }

void Analysis::digest(std::optional<Nanos> read_to, const Capabilities& sees) {
  stages_->aligning.digest(read_to, sees);
}

void Analysis::regroup() {
  stages_->aligning.regroup();
  stages_->measuring.regroup();
}

Report Analysis::conclude(const Losses& losses) { return stages_->measuring.conclude(losses); }

Report analyse(Source& source, const Options& options, const SegmentObserver& observer) {
  keep_freed_memory();
  const Readers alone{std::vector<Index>(source.job().hosts.size())};
  const Readers& readers = source.readers() != nullptr ? *source.readers() : alone;
  const std::size_t process = readers.transport != nullptr ? readers.transport->me() : 0;
  const std::size_t hosts = &readers == &alone ? 1 : std::ranges::count(readers.processes, process);
  const ProgressTask task("analysing", 0);

  Parts parts(std::clamp<std::size_t>(hosts, 1, thread_count()));
  WorkerPool pool(parts.size(), readers.transport);
  const auto part_of = [&](Workers & workers) -> auto& { return parts[&workers - pool.workers().data()]; };
  pool.run([&](Workers& workers) {
    part_of(workers) = std::make_unique<Part>(source.job(), workers, readers.processes, options, assembling(observer));
  });
  if (readers.transport == nullptr && 2 * parts.size() <= thread_count()) {
    read_and_measure_apart(source, options, pool, parts);
  } else {
    pool.run([&](Workers& workers) {
      Part& part = *part_of(workers);
      part.losses = read_all(source, options, part.shard, part.measuring, nullptr);
    });
  }
  Report report;
  pool.run([&](Workers& workers) {
    Report concluded = part_of(workers)->measuring.conclude(part_of(workers)->losses);
    if (workers.leads()) report = std::move(concluded);
  });
  return report;
}

}  // namespace nccl_skew
