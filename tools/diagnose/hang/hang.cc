#include "hang.h"

#include <deque>

#include "aborts.h"
#include "model/report/thresholds.h"
#include "text/format.h"
#include "unstamped.h"
#include "words.h"

namespace nccl_skew {
namespace {

Nanos choose_timeout(const std::vector<RankStatus>& statuses) {
  Nanos longest = 0;
  for (const RankStatus& status : statuses) longest = std::max(longest, status.longest);
  return std::max(threshold::kTimeoutFactor * std::min(longest, threshold::kLongestTimeout / threshold::kTimeoutFactor),
                  threshold::kShortestTimeout);
}

Kind kind_of(RankState state) {
  return state == RankState::kGone         ? Kind::kGone
         : state == RankState::kNotStarted ? Kind::kNotStarted
                                           : Kind::kNeverCalled;
}

// All but the largest party; everyone, if there is no largest.
std::vector<Index> minority(std::vector<std::vector<Index>> parties) {
  std::ranges::stable_sort(parties, std::greater(), [](const auto& one) { return one.size(); });
  std::vector<Index> ranks;
  for (std::size_t i = parties.size() > 1 && parties[0].size() > parties[1].size() ? 1 : 0; i < parties.size(); ++i)
    append(ranks, parties[i]);
  return ranks;
}

// Roots are sought from the most telling to the least. Each claims the stuck operations that lead to it.
class RootSearch {
 public:
  // A rank counts as held well before the timeout, since the ranks of one hang stop at different moments.
  RootSearch(const Job& job, const std::vector<RankStatus>& statuses, Nanos timeout)
      : job_(job),
        statuses_(statuses),
        timeout_(timeout),
        graph_(build_wait_graph(job, statuses, timeout / 2)),
        claimed_(graph_.stuck_ops.size()),
        awaited_by_(statuses.size()),
        listed_(statuses.size()) {
    for (Index i = 0; i < graph_.stuck_ops.size(); ++i) {
      for (const Absentee& absentee : graph_.stuck_ops[i].absent) awaited_by_[absentee.rank].push_back(i);
    }
  }

  std::vector<Finding> findings() {
    find_absent(RankState::kGone);
    find_never_joined();
    find_mismatches();
    find_cycles(Kind::kMismatch);
    find_links(&StuckOperation::dead, true);
    find_absent(RankState::kNotStarted);
    find_absent(RankState::kNeverCalled);
    find_cycles(Kind::kCycle);
    find_links(&StuckOperation::doubtful, false);
    find_unexplained(Kind::kUntraced);
    find_unexplained(Kind::kGroup);
    if (graph_.stuck_ops.empty()) find_idle_gpus();
    return std::move(findings_);
  }

 private:
  std::vector<Index> unclaimed(const auto& fits) const {
    std::vector<Index> found =
        indices(claimed_.size(), [&](Index i) { return !claimed_[i] && fits(graph_.stuck_ops[i]); });
    std::ranges::stable_sort(found, {}, [&](Index one) { return graph_.stuck_ops[one].since; });
    return found;
  }

  void list(Finding& finding, Index rank, RankState state, const StuckOperation& stuck_op, const Unfinished* entry,
            Index waits_for) {
    if (listed_[rank]) return;
    listed_[rank] = true;
    finding.stuck.push_back({rank, state, stuck_op.communicator,
                             entry != nullptr ? std::get<Function>(entry->series) : stuck_op.function,
                             stuck_op.sequence, entry != nullptr ? entry->bytes : std::nullopt, waits_for,
                             state == RankState::kStarted ? stuck_op.until - entry->since : 0});
    finding.wait += finding.stuck.back().wait;
  }

  // Claims `roots`, given with the rank that each waits for, and then whatever waits for the ranks inside them.
  void gather_victims(Finding& finding, std::deque<std::pair<Index, Index>> roots) {
    for (const auto& [stuck_op, waits_for] : roots) claimed_[stuck_op] = true;
    for (auto& queue = roots; !queue.empty(); queue.pop_front()) {
      const auto [index, waits_for] = queue.front();
      const StuckOperation& stuck_op = graph_.stuck_ops[index];
      finding.begin = std::min(finding.begin, stuck_op.since);
      finding.end = std::max(finding.end, stuck_op.until);
      finding.size = std::max(finding.size, stuck_op.until - stuck_op.since);
      for (const auto& [rank, entry] : stuck_op.inside) {
        if (listed_[rank]) continue;
        list(finding, rank, RankState::kStarted, stuck_op, entry, waits_for);
        const auto claim = [&, cause = rank](Index other) {
          if (!claimed_[other]) queue.emplace_back(other, cause);
          claimed_[other] = true;
        };
        for (const Index other : awaited_by_[rank]) claim(other);
        // The operations of one kernel end together, so one that lacks nobody may only be in bad company.
        for (const Index other : graph_.held_in[rank]) {
          if (graph_.stuck_ops[other].absent.empty() && graph_.stuck_ops[other].dead.empty()) claim(other);
        }
      }
    }
  }

  static void trace_chain(Finding& finding) {
    std::map<Index, Index> next;
    for (const StuckRank& stuck : finding.stuck) next[stuck.rank] = stuck.waits_for;
    for (Index rank = finding.stuck.back().rank; next.contains(rank); rank = next.extract(rank).mapped())
      finding.chain.push_back(rank);
  }

  // `shown` is how many of the roots the words are about.
  void conclude(Finding finding, const std::deque<std::pair<Index, Index>>& roots, std::size_t shown = 1) {
    if (roots.empty()) return;
    finding.cause = Cause::kHang;
    finding.pattern = Pattern::kOneOff;
    finding.occurrences = 1;
    finding.begin = kMaxTime;
    finding.communicator = graph_.stuck_ops[roots.front().first].communicator;
    gather_victims(finding, roots);
    if (finding.size < timeout_ || finding.stuck.empty()) return;
    // Who belongs in a part of the job that never formed is inferred.
    const Communicator& first = job_.communicators[finding.communicator];
    finding.proven = finding.proven && (!first.forming || first.members.size() == job_.ranks.size());
    sort_unique(finding.ranks);
    sort_unique(finding.links);
    trace_chain(finding);
    std::ranges::sort(finding.stuck, {}, &StuckRank::rank);
    std::vector<const StuckOperation*> stuck_ops;
    std::set<Index> others;
    for (const auto& [stuck_op, waits_for] : roots) {
      if (stuck_ops.size() < shown) stuck_ops.push_back(&graph_.stuck_ops[stuck_op]);
      others.insert(graph_.stuck_ops[stuck_op].communicator);
    }
    for (const StuckOperation* stuck_op : stuck_ops) others.erase(stuck_op->communicator);
    explain_hang(job_, statuses_, stuck_ops, finding);
    const auto inferred = [](const auto& inside) { return inside.second->inferred; };
    if (finding.kind != Kind::kLink && std::ranges::any_of(stuck_ops.front()->inside, inferred)) {
      finding.proven = false;
      finding.context.emplace_back(
          "It began between bursts of stamps, so this rests on counts of calls: the job may have stuck a little "
          "earlier.");
    }
    if (!others.empty())
      finding.context.push_back(fmt::format("The same holds in {}.", format_count(others.size(), "more communicator")));
    findings_.push_back(std::move(finding));
  }

  // A rank that is itself inside another operation is a victim.
  void find_absent(RankState state) {
    const auto is_root = [&](const Absentee& a) {
      return a.state == state && (state == RankState::kGone || graph_.held_in[a.rank].empty());
    };
    Finding finding{.kind = kind_of(state), .proven = true};
    std::deque<std::pair<Index, Index>> roots;
    bool read_from_start = true;
    Nanos longest = 0;
    for (const Index index :
         unclaimed([&](const StuckOperation& k) { return std::ranges::any_of(k.absent, is_root); })) {
      const StuckOperation& stuck_op = graph_.stuck_ops[index];
      longest = std::max(longest, stuck_op.until - stuck_op.since);
      for (const Absentee& absentee : stuck_op.absent) {
        if (!is_root(absentee)) continue;
        if (roots.empty() || roots.back().first != index) roots.emplace_back(index, absentee.rank);
        finding.ranks.push_back(absentee.rank);
        list(finding, absentee.rank, state, stuck_op, absentee.entry, kNobody);
        read_from_start = read_from_start && statuses_[absentee.rank].first_heard <= stuck_op.since + kSecond;
      }
    }
    if (state == RankState::kNeverCalled && !read_from_start) {
      finding.proven = false;
      finding.context.emplace_back("The start of the hang was not read, so the call may have been made and finished.");
    } else if (state != RankState::kGone && longest < threshold::kLongestTimeout) {
      finding.proven = false;
      finding.context.emplace_back("So far this could also be a long pause, such as a checkpoint.");
    }
    conclude(std::move(finding), roots);
  }

  // A rank that has made no communicator has no trace.
  void find_never_joined() {
    const auto lacks = [&](const StuckOperation& k) {
      return job_.communicators[k.communicator].forming && !k.untraced.empty();
    };
    for (const Index index : unclaimed(lacks)) {
      if (claimed_[index]) continue;
      const StuckOperation& stuck_op = graph_.stuck_ops[index];
      conclude({.kind = Kind::kNeverJoined, .absent = job_.communicators[stuck_op.communicator].absent},
               {{index, kNobody}});
    }
  }

  void find_mismatches() {
    Finding finding{.kind = Kind::kMismatch, .proven = true};
    std::deque<std::pair<Index, Index>> roots;
    for (const Index index : unclaimed(std::mem_fn(&StuckOperation::mismatched))) {
      const StuckOperation& stuck_op = graph_.stuck_ops[index];
      append(finding.ranks, minority(stuck_op.types.size() > 1   ? values_of(stuck_op.types)
                                     : stuck_op.sizes.size() > 1 ? values_of(stuck_op.sizes)
                                                                 : values_of(stuck_op.roots)));
      roots.emplace_back(index, kNobody);
    }
    conclude(std::move(finding), roots);
  }

  void find_links(std::vector<Link> StuckOperation::*links, bool proven) {
    Finding finding{.kind = Kind::kLink, .proven = proven};
    std::deque<std::pair<Index, Index>> roots;
    for (const Index index : unclaimed([&](const StuckOperation& stuck_op) { return !(stuck_op.*links).empty(); })) {
      for (const Link& link : graph_.stuck_ops[index].*links) {
        finding.links.push_back(link);
        finding.ranks.insert(finding.ranks.end(), {link.from, link.to});
      }
      roots.emplace_back(index, kNobody);
    }
    conclude(std::move(finding), roots);
  }

  // Searches in depth from `start`. The result has each stuck operation of a cycle, with the rank that it lacks.
  // `state` is 1 for stuck operations on the path, and 2 for those that lead to no cycle.
  std::deque<std::pair<Index, Index>> cycle_from(Index start, std::vector<char>& state) const {
    struct Frame {
      Index stuck_op;
      std::size_t absentee = 0;
      std::size_t held = 0;
    };
    std::vector<Frame> path{{start}};
    state[start] = 1;
    while (!path.empty()) {
      Frame& top = path.back();
      const auto& absent = graph_.stuck_ops[top.stuck_op].absent;
      if (top.absentee == absent.size()) {
        state[top.stuck_op] = 2;
        path.pop_back();
      } else if (const auto& held = graph_.held_in[absent[top.absentee].rank]; top.held == held.size()) {
        top = {top.stuck_op, top.absentee + 1};
      } else if (const Index next = held[top.held++]; !claimed_[next] && state[next] == 0) {
        state[next] = 1;
        path.push_back({next});
      } else if (!claimed_[next] && state[next] == 1) {
        std::deque<std::pair<Index, Index>> cycle;
        for (const Frame& frame : path) {
          state[frame.stuck_op] = 2;
          if (frame.stuck_op == next || !cycle.empty())
            cycle.emplace_back(frame.stuck_op, graph_.stuck_ops[frame.stuck_op].absent[frame.absentee].rank);
        }
        return cycle;
      }
    }
    return {};
  }

  // NCCL numbers each function by itself, so ranks that call different ones wait for each other in one communicator.
  void find_cycles(Kind wanted) {
    std::vector<char> state(graph_.stuck_ops.size());
    for (const Index start : unclaimed([](const StuckOperation& stuck_op) { return !stuck_op.absent.empty(); })) {
      if (claimed_[start] || state[start] != 0) continue;
      const auto cycle = cycle_from(start, state);
      if (cycle.empty()) continue;
      std::vector<std::vector<Index>> parties;
      std::set<Index> communicators;
      std::set<Function> functions;
      for (const auto& [index, waits_for] : cycle) {
        const StuckOperation& stuck_op = graph_.stuck_ops[index];
        communicators.insert(stuck_op.communicator);
        functions.insert(stuck_op.function);
        parties.push_back(keys_of(stuck_op.inside));
      }
      const Kind kind = communicators.size() == 1 && functions.size() > 1 ? Kind::kMismatch : Kind::kCycle;
      if (kind == wanted || wanted == Kind::kCycle)
        conclude({.kind = kind, .proven = true, .ranks = minority(parties)}, cycle, cycle.size());
    }
  }

  void find_unexplained(Kind kind) {
    const auto fits = [&](const StuckOperation& stuck_op) {
      // NCCL can lose a stop stamp. A rank that then ends in good order, its peers having finished, did not hang.
      const auto closed = [&](const auto& entry) { return statuses_[entry.first].closed; };
      if (stuck_op.finished_elsewhere && std::ranges::all_of(stuck_op.inside, closed)) return false;
      return stuck_op.absent.empty() && stuck_op.untraced.empty() == (kind == Kind::kGroup);
    };
    Finding finding{.kind = kind};
    std::deque<std::pair<Index, Index>> roots;
    for (const Index index : unclaimed(fits)) {
      append(finding.ranks, keys_of(graph_.stuck_ops[index].inside));
      roots.emplace_back(index, kNobody);
    }
    conclude(std::move(finding), roots);
  }

  // No rank is inside an operation, yet some have one enqueued.
  void find_idle_gpus() {
    Finding finding{.cause = Cause::kHang, .kind = Kind::kNotStarted, .pattern = Pattern::kOneOff, .occurrences = 1};
    StuckOperation first;
    for (Index rank = 0; rank < statuses_.size(); ++rank) {
      const RankStatus& status = statuses_[rank];
      if (status.unfinished.empty() || status.closed) continue;
      const Unfinished& entry = status.unfinished.front();
      const Stretch time = stillness(status, entry);
      if (entry.started || time.end - time.begin < timeout_) continue;
      const StuckOperation stuck_op{std::get<0>(entry.series), std::get<1>(entry.series), entry.sequence, time.begin,
                                    time.end};
      if (finding.ranks.empty()) first = stuck_op;
      finding.ranks.push_back(rank);
      list(finding, rank, RankState::kNotStarted, stuck_op, &entry, kNobody);
    }
    if (finding.ranks.empty()) return;
    finding.communicator = first.communicator;
    finding.begin = first.since;
    finding.end = first.until;
    finding.size = first.until - first.since;
    explain_hang(job_, statuses_, {&first}, finding);
    findings_.push_back(std::move(finding));
  }

  const Job& job_;
  const std::vector<RankStatus>& statuses_;
  Nanos timeout_;
  WaitGraph graph_;
  std::vector<bool> claimed_;                   // by stuck operation
  std::vector<std::vector<Index>> awaited_by_;  // stuck operations, by rank
  std::vector<bool> listed_;                    // by rank
  std::vector<Finding> findings_;
};

std::vector<Finding> find_overdue(const Job& job, const std::vector<RankStatus>& statuses, Nanos timeout) {
  const auto overdue = [&](const RankStatus& status) {
    return std::ranges::any_of(status.unfinished, [&](const Unfinished& entry) {
      const Stretch time = stillness(status, entry);
      return time.end - time.begin >= timeout;
    });
  };
  if (std::ranges::none_of(statuses, overdue)) return {};
  return RootSearch(job, statuses, timeout).findings();
}

// What was aborted will never finish, however soon that came. It counts if the traces show whose call it lacked.
std::vector<Finding> find_aborted(const Job& job, const std::vector<RankStatus>& statuses) {
  const auto aborted = [](const RankStatus& status) {
    return std::ranges::any_of(status.unfinished, [](const Unfinished& e) { return e.abandoned.has_value(); });
  };
  if (std::ranges::none_of(statuses, aborted)) return {};
  std::vector<Finding> findings = find_overdue(job, statuses, threshold::kAbortLag);
  std::erase_if(findings, [&](const Finding& finding) {
    const bool lacks_a_call = finding.kind == Kind::kNeverCalled || finding.kind == Kind::kGone ||
                              finding.kind == Kind::kMismatch || finding.kind == Kind::kCycle ||
                              finding.kind == Kind::kNeverJoined;
    const auto was_aborted = [&](const StuckRank& r) {
      return r.state == RankState::kStarted && aborted(statuses[r.rank]);
    };
    return !lacks_a_call || std::ranges::none_of(finding.stuck, was_aborted) ||
           !std::ranges::all_of(finding.ranks, [&](Index rank) {
             return vouches_for(statuses[rank], {finding.begin, finding.end});
           });
  });
  return findings;
}

}  // namespace

std::vector<Finding> find_hangs(const Job& job, const Options& options, const std::vector<RankStatus>& as_read) {
  const auto inferred = infer_unfinished(job, as_read);
  const auto reopened = reopen_aborted(job, inferred ? *inferred : as_read);
  const std::vector<RankStatus>& statuses = reopened ? *reopened : inferred ? *inferred : as_read;
  std::vector<Finding> findings = find_overdue(job, statuses, options.hang_timeout.value_or(choose_timeout(statuses)));
  if (findings.empty()) findings = find_aborted(job, statuses);
  std::erase_if(findings, [&](const Finding& finding) {
    return finding.begin > options.to || finding.end < options.from ||
           std::ranges::none_of(finding.stuck, [&](const StuckRank& stuck) {
             return options.wants_rank(stuck.rank) && options.wants_communicator(stuck.communicator);
           });
  });
  return findings;
}

}  // namespace nccl_skew
