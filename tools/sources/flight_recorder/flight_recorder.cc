#include "flight_recorder.h"

#include <set>

#include "dump.h"
#include "parallel/threads.h"
#include "text/format.h"
#include "util/error.h"

namespace nccl_skew {

namespace {

using flight_recorder::Dump;
using flight_recorder::Entry;

// One group's entries, by rank.
using Entries = std::map<Index, std::vector<Entry>*>;

// A rank may finish a collective on which the members disagree, and hang in a later one. So the first such is the root,
// and all stand there.
void rewind_to_disagreement(const Entries& group) {
  std::map<std::uint64_t, const Entry*> firsts;
  std::optional<std::uint64_t> root;
  bool hangs = false;
  for (const auto& [rank, entries] : group) {
    for (const Entry& entry : *entries) {
      hangs = hangs || !entry.finished;
      if (is_message(entry.function)) continue;
      const Entry& first = *firsts.try_emplace(entry.sequence, &entry).first->second;
      const bool sized = first.bytes && entry.bytes;
      if (first.function != entry.function || (sized && (first.bytes != entry.bytes || first.type != entry.type)))
        root = std::min(root.value_or(entry.sequence), entry.sequence);
    }
  }
  if (!hangs || !root) return;
  for (const auto& [rank, entries] : group) {
    std::erase_if(*entries,
                  [&](const Entry& entry) { return entry.sequence >= *root + (is_message(entry.function) ? 0 : 1); });
    for (Entry& entry : *entries) {
      if (entry.sequence == *root) std::tie(entry.started, entry.finished) = std::pair(true, false);
    }
  }
}

// Without timing, PyTorch does not note when a kernel starts. A rank is then taken to be in its oldest unfinished call.
void presume_starts(Dump& dump) {
  std::uint64_t oldest = UINT64_MAX;
  for (const auto& [name, group] : dump.groups) {
    for (const Entry& entry : group.entries) oldest = entry.finished ? oldest : std::min(oldest, entry.order);
  }
  for (auto& [name, group] : dump.groups) {
    for (Entry& entry : group.entries) entry.started = entry.started || entry.order == oldest;
  }
}

class DumpSource final : public Source {
 public:
  // In the order of their ranks.
  explicit DumpSource(std::vector<Dump> dumps) {
    job_.id = "flight-recorder";
    add_ranks(dumps);
    const std::vector<Entries> groups = add_communicators(dumps);
    std::ranges::for_each(groups, rewind_to_disagreement);
    if (std::ranges::none_of(dumps, &Dump::shows_starts)) std::ranges::for_each(dumps, presume_starts);
    losses_.statuses.resize(dumps.size());
    for (Index communicator = 0; communicator < groups.size(); ++communicator)
      add_statuses(communicator, groups[communicator]);
    losses_.warnings.emplace_back("Flight Recorder dumps name no hosts, so each rank stands as a host of its own");
    if (std::ranges::all_of(losses_.statuses, [](const RankStatus& status) { return status.unfinished.empty(); }))
      losses_.warnings.emplace_back("every operation had finished when the dumps were taken, and they hold no stamps");
  }

  const Job& job() const override { return job_; }
  Capabilities capabilities() const override { return {}; }
  std::optional<Nanos> advance(const std::vector<RawTime>& /*origins*/, Intake& /*intake*/,
                               Evidence& /*evidence*/) override {
    return std::nullopt;
  }
  Losses losses() const override { return losses_; }

 private:
  void add_ranks(const std::vector<Dump>& dumps) {
    std::int64_t world_size = dumps.back().rank + 1;
    for (const Dump& dump : dumps) world_size = std::max(world_size, dump.world_size);
    indices_.assign(static_cast<std::size_t>(world_size), kNobody);
    for (const Dump& dump : dumps) {
      const auto index = indices_[dump.rank] = static_cast<Index>(job_.ranks.size());
      job_.hosts.push_back({.name = fmt::format("unknown{}", dump.rank), .made_up = true});
      job_.ranks.push_back({.number = dump.rank, .host = index, .process = index});
    }
    for (std::int64_t number = 0; number < world_size; ++number) {
      if (indices_[number] == kNobody) job_.missing_ranks.push_back(number);
    }
  }

  // The groups that one split makes may share a name.
  std::vector<Entries> add_communicators(std::vector<Dump>& dumps) {
    std::map<std::pair<std::string, RankList>, Index> known;
    std::vector<Entries> groups;
    std::vector<Index> unlisted;
    for (Index rank = 0; rank < dumps.size(); ++rank) {
      for (auto& [name, group] : dumps[rank].groups) {
        const bool everybody = name == "0";
        const auto [at, fresh] =
            known.try_emplace({name, everybody ? nullptr : group.members}, static_cast<Index>(groups.size()));
        if (fresh) {
          groups.emplace_back();
          Communicator& made = job_.communicators.emplace_back(
              Communicator{.id = hash_of(std::hash<std::string>()(name), dumps[rank].rank),
                           .name = "pg " + name,
                           .description = group.description});
          if (everybody) made.members = indices_;
          if (!everybody && group.members)
            std::ranges::transform(*group.members, std::back_inserter(made.members),
                                   [&](std::int64_t number) { return indices_[number]; });
          if (!everybody && !group.members) unlisted.push_back(at->second);
        }
        groups[at->second][rank] = &group.entries;
      }
    }
    for (const Index index : unlisted) {
      for (const auto& [rank, entries] : groups[index]) job_.communicators[index].members.push_back(rank);
    }
    for (Index index = 0; index < groups.size(); ++index) {
      const std::set<Index> members(job_.communicators[index].members.begin(), job_.communicators[index].members.end());
      const auto stranger =
          std::ranges::find_if(groups[index], [&](const auto& one) { return !members.contains(one.first); });
      if (stranger == groups[index].end()) continue;
      throw Error("the dump of rank {} is of {}, which that rank is not in; are the files' names their ranks?",
                  job_.ranks[stranger->first].number, job_.communicators[index].name);
    }
    if (!unlisted.empty()) {
      losses_.warnings.push_back(
          fmt::format("the dumps do not list the members of {}, so those are the ranks that used each",
                      format_count(unlisted.size(), "process group")));
    }
    classify_communicators(job_);
    return groups;
  }

  void add_statuses(Index communicator, const Entries& group) {
    std::set<Function> awaited;
    for (const auto& [rank, entries] : group) {
      // PyTorch numbers a rank's messages to all peers together, so each pair's are counted from its first unfinished.
      std::map<Series, std::uint64_t> messages;
      for (const Entry& entry : *entries) {
        const bool message = is_message(entry.function);
        if (entry.finished || (message && entry.peer < 0)) continue;
        const Series series{communicator, entry.function, entry.peer};
        losses_.statuses[rank].unfinished.push_back({.series = series,
                                                     .sequence = message ? messages[series]++ : entry.sequence,
                                                     .bytes = entry.bytes,
                                                     .started = entry.started,
                                                     .type = entry.bytes ? entry.type : "",
                                                     .site = entry.site});
        if (!message) awaited.insert(entry.function);
        if (!job_.started || entry.created < job_.started) job_.started = entry.created;
      }
    }
    // A group's collectives finish in order, so the last that has stands for all before it, of any function.
    for (const auto& [rank, entries] : group) {
      const auto last = std::find_if(entries->rbegin(), entries->rend(),
                                     [](const Entry& e) { return e.finished && !is_message(e.function); });
      if (last == entries->rend()) continue;
      for (const Function function : awaited)
        losses_.statuses[rank].finished[{communicator, function, -1}].last = {last->sequence, last->bytes};
    }
  }

  Job job_;
  Losses losses_;
  std::vector<Index> indices_;  // by a rank's number
};

}  // namespace

std::unique_ptr<Source> open_flight_recorder(const std::vector<InputFile>& files, std::vector<std::string>& problems) {
  std::vector<std::optional<Dump>> read(files.size());
  std::vector<std::string> faults(files.size());
  RankListPool rank_lists;
  parallel_for(files.size(), [&](std::size_t i) {
    try {
      if (files[i].kind == FileKind::kFlightRecorder) read[i] = flight_recorder::read_dump(files[i].path, rank_lists);
    } catch (const Error& error) {
      faults[i] = fmt::format("{}: {}", files[i].path, error.what());
    }
  });
  std::map<std::int64_t, std::size_t> by_rank;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (!faults[i].empty()) problems.push_back(faults[i]);
    if (!read[i]) continue;
    const auto [other, fresh] = by_rank.try_emplace(read[i]->rank, i);
    if (!fresh)
      throw Error("{} and {} are both dumps of rank {}; give one for each rank", files[other->second].path,
                  files[i].path, other->first);
  }
  std::vector<Dump> dumps;
  for (const auto& [rank, i] : by_rank) dumps.push_back(std::move(*read[i]));
  return dumps.empty() ? nullptr : std::make_unique<DumpSource>(std::move(dumps));
}

}  // namespace nccl_skew
