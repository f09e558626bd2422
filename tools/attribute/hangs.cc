#include "attribute/hangs.h"

#include <fmt/core.h>

#include <deque>

#include "attribute/aborts.h"
#include "attribute/hang_words.h"
#include "model/format.h"
#include "read/absentees.h"

namespace nccl_skew {
namespace {

constexpr Nanos kShortestTimeout = 1500 * kMillisecond;
constexpr Nanos kLongestTimeout = 60 * kSecond;

Nanos choose_timeout(const std::vector<Standing>& standings) {
  Nanos longest = 0;
  for (const Standing& standing : standings) longest = std::max(longest, standing.longest);
  return std::max(3 * std::min(longest, kLongestTimeout / 3), kShortestTimeout);
}

Kind kind_of(RankState state) {
  return state == RankState::kGone         ? Kind::kGone
         : state == RankState::kNotStarted ? Kind::kNotStarted
                                           : Kind::kNeverCalled;
}

// All but the largest party; everyone, if there is no largest.
std::vector<Index> minority(std::vector<std::vector<Index>> parties) {
  std::stable_sort(parties.begin(), parties.end(), [](const auto& a, const auto& b) { return a.size() > b.size(); });
  std::vector<Index> ranks;
  for (std::size_t i = parties.size() > 1 && parties[0].size() > parties[1].size() ? 1 : 0; i < parties.size(); ++i)
    ranks.insert(ranks.end(), parties[i].begin(), parties[i].end());
  return ranks;
}

template <class Item>
void sort_unique(std::vector<Item>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

// Roots are sought from the most telling to the least. Each claims the knots that lead to it.
class Diagnosis {
 public:
  // A rank counts as held well before the timeout, since the ranks of one hang stop at different moments.
  Diagnosis(const Job& job, const std::vector<Standing>& standings, Nanos timeout)
      : job_(job),
        standings_(standings),
        timeout_(timeout),
        graph_(build_wait_graph(job, standings, timeout / 2)),
        claimed_(graph_.knots.size()),
        awaited_by_(standings.size()),
        listed_(standings.size()) {
    for (Index i = 0; i < graph_.knots.size(); ++i) {
      for (const Absentee& absentee : graph_.knots[i].absent) awaited_by_[absentee.rank].push_back(i);
    }
  }

  std::vector<Finding> findings() {
    find_absent(RankState::kGone);
    find_never_joined();
    find_mismatches();
    find_links(&Knot::dead, true);
    find_absent(RankState::kNotStarted);
    find_absent(RankState::kNeverCalled);
    find_cycles();
    find_links(&Knot::doubtful, false);
    find_unexplained(Kind::kUntraced);
    find_unexplained(Kind::kGroup);
    if (graph_.knots.empty()) find_idle_gpus();
    return std::move(findings_);
  }

 private:
  std::vector<Index> unclaimed(const auto& fits) const {
    std::vector<Index> found;
    for (Index i = 0; i < graph_.knots.size(); ++i) {
      if (!claimed_[i] && fits(graph_.knots[i])) found.push_back(i);
    }
    std::stable_sort(found.begin(), found.end(),
                     [&](Index a, Index b) { return graph_.knots[a].since < graph_.knots[b].since; });
    return found;
  }

  void list(Finding& finding, Index rank, RankState state, const Knot& knot, const Unfinished* entry, Index waits_for) {
    if (listed_[rank]) return;
    listed_[rank] = true;
    finding.stuck.push_back({rank, state, knot.communicator,
                             entry != nullptr ? std::get<Function>(entry->series) : knot.function, knot.sequence,
                             entry != nullptr ? entry->bytes : std::nullopt, waits_for,
                             state == RankState::kStarted ? knot.until - entry->since : 0});
    finding.wait += finding.stuck.back().wait;
  }

  // Claims `roots`, given with the rank that each waits for, and then whatever waits for the ranks inside them.
  void gather_victims(Finding& finding, std::deque<std::pair<Index, Index>> roots) {
    for (const auto& [knot, waits_for] : roots) claimed_[knot] = true;
    for (auto& queue = roots; !queue.empty(); queue.pop_front()) {
      const auto [index, waits_for] = queue.front();
      const Knot& knot = graph_.knots[index];
      finding.begin = std::min(finding.begin, knot.since);
      finding.end = std::max(finding.end, knot.until);
      finding.size = std::max(finding.size, knot.until - knot.since);
      for (const auto& [rank, entry] : knot.inside) {
        if (listed_[rank]) continue;
        list(finding, rank, RankState::kStarted, knot, entry, waits_for);
        const auto claim = [&, cause = rank](Index other) {
          if (!claimed_[other]) queue.emplace_back(other, cause);
          claimed_[other] = true;
        };
        for (const Index other : awaited_by_[rank]) claim(other);
        // The operations of one kernel end together, so one that lacks nobody may only be in bad company.
        for (const Index other : graph_.held_in[rank]) {
          if (graph_.knots[other].absent.empty() && graph_.knots[other].dead.empty()) claim(other);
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
    finding.begin = std::numeric_limits<Nanos>::max();
    finding.communicator = graph_.knots[roots.front().first].communicator;
    gather_victims(finding, roots);
    if (finding.size < timeout_ || finding.stuck.empty()) return;
    // Who belongs in a part of the job that never formed is inferred.
    const Communicator& first = job_.communicators[finding.communicator];
    finding.proven = finding.proven && (!first.forming || first.members.size() == job_.ranks.size());
    sort_unique(finding.ranks);
    sort_unique(finding.links);
    trace_chain(finding);
    std::sort(finding.stuck.begin(), finding.stuck.end(), [](const auto& a, const auto& b) { return a.rank < b.rank; });
    std::vector<const Knot*> knots;
    std::set<Index> others;
    for (const auto& [knot, waits_for] : roots) {
      if (knots.size() < shown) knots.push_back(&graph_.knots[knot]);
      others.insert(graph_.knots[knot].communicator);
    }
    for (const Knot* knot : knots) others.erase(knot->communicator);
    explain_hang(job_, standings_, knots, finding);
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
         unclaimed([&](const Knot& k) { return std::any_of(k.absent.begin(), k.absent.end(), is_root); })) {
      const Knot& knot = graph_.knots[index];
      longest = std::max(longest, knot.until - knot.since);
      for (const Absentee& absentee : knot.absent) {
        if (!is_root(absentee)) continue;
        if (roots.empty() || roots.back().first != index) roots.emplace_back(index, absentee.rank);
        finding.ranks.push_back(absentee.rank);
        list(finding, absentee.rank, state, knot, absentee.entry, kNobody);
        read_from_start = read_from_start && standings_[absentee.rank].first_heard <= knot.since + kSecond;
      }
    }
    if (state == RankState::kNeverCalled && !read_from_start) {
      finding.proven = false;
      finding.context.emplace_back("The start of the hang was not read, so the call may have been made and finished.");
    } else if (state != RankState::kGone && longest < kLongestTimeout) {
      finding.proven = false;
      finding.context.emplace_back("So far this could also be a long pause, such as a checkpoint.");
    }
    conclude(std::move(finding), roots);
  }

  // A rank that has made no communicator has no trace.
  void find_never_joined() {
    const auto lacks = [&](const Knot& k) { return job_.communicators[k.communicator].forming && !k.untraced.empty(); };
    for (const Index index : unclaimed(lacks)) {
      if (claimed_[index]) continue;
      const Knot& knot = graph_.knots[index];
      conclude(
          {.kind = Kind::kNeverJoined, .absent = numbers_of_absentees(job_, job_.communicators[knot.communicator])},
          {{index, kNobody}});
    }
  }

  void find_mismatches() {
    Finding finding{.kind = Kind::kMismatch, .proven = true};
    std::deque<std::pair<Index, Index>> roots;
    for (const Index index : unclaimed([](const Knot& knot) { return knot.mismatched(); })) {
      const Knot& knot = graph_.knots[index];
      std::vector<std::vector<Index>> parties;
      if (knot.sizes.size() > 1) {
        for (const auto& [size, ranks] : knot.sizes) parties.push_back(ranks);
      } else {
        for (const auto& [root, ranks] : knot.roots) parties.push_back(ranks);
      }
      for (const Index rank : minority(parties)) finding.ranks.push_back(rank);
      roots.emplace_back(index, kNobody);
    }
    conclude(std::move(finding), roots);
  }

  void find_links(std::vector<Link> Knot::*links, bool proven) {
    Finding finding{.kind = Kind::kLink, .proven = proven};
    std::deque<std::pair<Index, Index>> roots;
    for (const Index index : unclaimed([&](const Knot& knot) { return !(knot.*links).empty(); })) {
      for (const Link& link : graph_.knots[index].*links) {
        finding.links.push_back(link);
        finding.ranks.insert(finding.ranks.end(), {link.from, link.to});
      }
      roots.emplace_back(index, kNobody);
    }
    conclude(std::move(finding), roots);
  }

  // Searches in depth from `start`. The result has each knot of a cycle, with the rank that it lacks. `state` is 1 for
  // knots on the path, and 2 for those that lead to no cycle.
  std::deque<std::pair<Index, Index>> cycle_from(Index start, std::vector<char>& state) const {
    struct Frame {
      Index knot;
      std::size_t absentee = 0;
      std::size_t held = 0;
    };
    std::vector<Frame> path{{start}};
    state[start] = 1;
    while (!path.empty()) {
      Frame& top = path.back();
      const auto& absent = graph_.knots[top.knot].absent;
      if (top.absentee == absent.size()) {
        state[top.knot] = 2;
        path.pop_back();
      } else if (const auto& held = graph_.held_in[absent[top.absentee].rank]; top.held == held.size()) {
        top = {top.knot, top.absentee + 1};
      } else if (const Index next = held[top.held++]; !claimed_[next] && state[next] == 0) {
        state[next] = 1;
        path.push_back({next});
      } else if (!claimed_[next] && state[next] == 1) {
        std::deque<std::pair<Index, Index>> cycle;
        for (const Frame& frame : path) {
          state[frame.knot] = 2;
          if (frame.knot == next || !cycle.empty())
            cycle.emplace_back(frame.knot, graph_.knots[frame.knot].absent[frame.absentee].rank);
        }
        return cycle;
      }
    }
    return {};
  }

  // NCCL numbers each function by itself, so ranks that call different ones wait for each other in one communicator.
  void find_cycles() {
    std::vector<char> state(graph_.knots.size());
    for (const Index start : unclaimed([](const Knot& knot) { return !knot.absent.empty(); })) {
      if (claimed_[start] || state[start] != 0) continue;
      const auto cycle = cycle_from(start, state);
      if (cycle.empty()) continue;
      std::vector<std::vector<Index>> parties;
      std::set<Index> communicators;
      std::set<Function> functions;
      for (const auto& [index, waits_for] : cycle) {
        const Knot& knot = graph_.knots[index];
        communicators.insert(knot.communicator);
        functions.insert(knot.function);
        parties.emplace_back();
        for (const auto& [rank, entry] : knot.inside) parties.back().push_back(rank);
      }
      const bool mismatch = communicators.size() == 1 && functions.size() > 1;
      conclude({.kind = mismatch ? Kind::kMismatch : Kind::kCycle, .proven = true, .ranks = minority(parties)}, cycle,
               cycle.size());
    }
  }

  void find_unexplained(Kind kind) {
    const auto fits = [&](const Knot& knot) {
      // NCCL can lose a stop stamp. A rank that then ends in good order, its peers having finished, did not hang.
      const auto closed = [&](const auto& entry) { return standings_[entry.first].closed; };
      if (knot.finished_elsewhere && std::all_of(knot.inside.begin(), knot.inside.end(), closed)) return false;
      return knot.absent.empty() && knot.untraced.empty() == (kind == Kind::kGroup);
    };
    Finding finding{.kind = kind};
    std::deque<std::pair<Index, Index>> roots;
    for (const Index index : unclaimed(fits)) {
      for (const auto& [rank, entry] : graph_.knots[index].inside) finding.ranks.push_back(rank);
      roots.emplace_back(index, kNobody);
    }
    conclude(std::move(finding), roots);
  }

  // No rank is inside an operation, yet some have one enqueued.
  void find_idle_gpus() {
    Finding finding{.cause = Cause::kHang, .kind = Kind::kNotStarted, .pattern = Pattern::kOneOff, .occurrences = 1};
    Knot first;
    for (Index rank = 0; rank < standings_.size(); ++rank) {
      const Standing& standing = standings_[rank];
      if (standing.unfinished.empty() || standing.closed) continue;
      const Unfinished& entry = standing.unfinished.front();
      const Stretch time = stillness(standing, entry);
      if (entry.started || time.end - time.begin < timeout_) continue;
      const Knot knot{std::get<0>(entry.series), std::get<1>(entry.series), entry.sequence, time.begin, time.end};
      if (finding.ranks.empty()) first = knot;
      finding.ranks.push_back(rank);
      list(finding, rank, RankState::kNotStarted, knot, &entry, kNobody);
    }
    if (finding.ranks.empty()) return;
    finding.communicator = first.communicator;
    finding.begin = first.since;
    finding.end = first.until;
    finding.size = first.until - first.since;
    explain_hang(job_, standings_, {&first}, finding);
    findings_.push_back(std::move(finding));
  }

  const Job& job_;
  const std::vector<Standing>& standings_;
  Nanos timeout_;
  WaitGraph graph_;
  std::vector<bool> claimed_;                   // by knot
  std::vector<std::vector<Index>> awaited_by_;  // knots, by rank
  std::vector<bool> listed_;                    // by rank
  std::vector<Finding> findings_;
};

std::vector<Finding> diagnose(const Job& job, const std::vector<Standing>& standings, Nanos timeout) {
  const auto overdue = [&](const Standing& standing) {
    return std::any_of(standing.unfinished.begin(), standing.unfinished.end(), [&](const Unfinished& entry) {
      const Stretch time = stillness(standing, entry);
      return time.end - time.begin >= timeout;
    });
  };
  if (std::none_of(standings.begin(), standings.end(), overdue)) return {};
  return Diagnosis(job, standings, timeout).findings();
}

// What was aborted will never finish, however soon that came. It counts if the traces show whose call it lacked.
std::vector<Finding> diagnose_aborts(const Job& job, const std::vector<Standing>& standings) {
  constexpr Nanos kOrdinaryLag = 100 * kMillisecond;  // of one rank, when all are stopped from outside
  const auto aborted = [](const Standing& standing) {
    return std::ranges::any_of(standing.unfinished, [](const Unfinished& e) { return e.abandoned.has_value(); });
  };
  if (std::ranges::none_of(standings, aborted)) return {};
  std::vector<Finding> findings = diagnose(job, standings, kOrdinaryLag);
  std::erase_if(findings, [&](const Finding& finding) {
    const bool lacks_a_call = finding.kind == Kind::kNeverCalled || finding.kind == Kind::kGone ||
                              finding.kind == Kind::kMismatch || finding.kind == Kind::kCycle ||
                              finding.kind == Kind::kNeverJoined;
    const auto was_aborted = [&](const StuckRank& r) {
      return r.state == RankState::kStarted && aborted(standings[r.rank]);
    };
    return !lacks_a_call || std::ranges::none_of(finding.stuck, was_aborted) ||
           !std::ranges::all_of(finding.ranks, [&](Index rank) {
             return vouches_for(standings[rank], {finding.begin, finding.end});
           });
  });
  return findings;
}

}  // namespace

std::vector<Finding> find_hangs(const Job& job, const Options& options, const std::vector<Standing>& as_read) {
  const auto reopened = reopen_aborted(job, as_read);
  const std::vector<Standing>& standings = reopened ? *reopened : as_read;
  std::vector<Finding> findings = diagnose(job, standings, options.hang_timeout.value_or(choose_timeout(standings)));
  if (findings.empty()) findings = diagnose_aborts(job, standings);
  std::erase_if(findings, [&](const Finding& finding) {
    return finding.begin > options.to || finding.end < options.from ||
           std::none_of(finding.stuck.begin(), finding.stuck.end(), [&](const StuckRank& stuck) {
             return options.wants_rank(stuck.rank) &&
                    (options.communicators.empty() || options.communicators[stuck.communicator]);
           });
  });
  return findings;
}

}  // namespace nccl_skew
