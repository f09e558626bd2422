#include "late_rank.h"

#include <set>

#include "host_cause.h"
#include "model/report/thresholds.h"
#include "slow_ranks.h"
#include "text/format.h"

namespace nccl_skew {
namespace {

std::string describe_gpu(const Job& job, Index rank) {
  const Rank& found = job.ranks[rank];
  const std::string name = found.gpu_uuid.empty() ? "its GPU" : found.gpu_uuid;
  return found.gpu_pci.empty() ? name : fmt::format("{} at {}", name, found.gpu_pci);
}

std::string advise_on_device(const Job& job, const Finding& finding) {
  const std::string& host = job.host_of(finding.ranks.front()).name;
  const std::string gpu = finding.ranks.size() == 1 ? describe_gpu(job, finding.ranks.front()) : "its GPUs";
  if (finding.origin == Origin::kGpu)
    return fmt::format("It launched in time: check {} for throttling, errors and other processes (nvidia-smi -q).",
                       gpu);
  return fmt::format("No launch time was recorded, so check both {} and {}.", host, gpu);
}

Finding device_finding(const Job& job, const std::vector<const Suspect*>& suspects) {
  Finding finding = summarise(Cause::kArrivalJitter, suspects);
  std::uint32_t waiters = 1;
  for (const Suspect* suspect : suspects) {
    finding.ranks.push_back(suspect->accounts.front()->subject);
    for (const Account* account : suspect->accounts) waiters = std::max(waiters, account->most_waiters);
  }
  std::ranges::sort(finding.ranks);
  finding.kind = suspects.size() == 1 ? Kind::kDevice : Kind::kHost;
  finding.summary =
      fmt::format("{} on {} kept {} waiting, {}", describe_ranks(job, finding.ranks),
                  job.host_of(finding.ranks.front()).name, format_count(waiters, "rank"), describe_size(finding));
  finding.advice = advise_on_device(job, finding);
  finding.host_to_drain = job.ranks[finding.ranks.front()].host;
  return finding;
}

// A host's late ranks are one finding when they are most of its ranks, and late by about as much.
void add_device_findings(const Job& job, const std::vector<Suspect>& suspects, std::vector<Finding>& findings) {
  std::map<Index, std::vector<const Suspect*>> by_host;
  for (const Suspect& suspect : suspects)
    by_host[job.ranks[suspect.accounts.front()->subject].host].push_back(&suspect);
  std::vector<std::size_t> residents(job.hosts.size());
  for (const Rank& rank : job.ranks) ++residents[rank.host];
  for (auto& [host, late] : by_host) {
    const Nanos size = median(to_vector(late, [](const Suspect* suspect) { return suspect->outlier.size; }));
    auto apart = std::stable_partition(late.begin(), late.end(), [&](const Suspect* s) {
      return s->outlier.size < threshold::kAlikeOnHost * size && size < threshold::kAlikeOnHost * s->outlier.size;
    });
    if (2 * static_cast<std::size_t>(apart - late.begin()) <= residents[host]) apart = late.begin();
    if (apart != late.begin()) findings.push_back(device_finding(job, {late.begin(), apart}));
    for (; apart != late.end(); ++apart) findings.push_back(device_finding(job, {*apart}));
  }
}

Pace pace_of(Index rank, const SlowRanks& slow, const std::vector<Speed>& speeds) {
  if (slow.slow_on_average.contains(rank)) return Pace::kSlow;
  const Speed::Moments moments = speeds[rank].moments(Speed::kRole);
  const bool ordinary = moments.steps >= threshold::kFewestSteps && moments.mean() < threshold::kOrdinarySpread;
  return ordinary ? Pace::kOrdinary : Pace::kUnsure;
}

void add_moving_finding(const Job& job, const SlowRanks& slow, const Roles& roles, std::vector<Finding>& findings) {
  std::map<std::uint64_t, Suspect> pools;
  std::set<Index> named;
  for (const Suspect& suspect : slow.suspects) named.insert(suspect.accounts.front()->subject);
  for (const Account* account : slow.accounts) {
    if (named.contains(account->subject)) continue;
    Suspect& pool = pools[hash_of(roles.of(account->subject), account->site)];
    pool.accounts.push_back(account);
    pool.excess.merge(account->excess);
  }
  std::vector<const Suspect*> moving;
  std::set<Index> ranks;
  for (auto& [key, pool] : pools) {
    const auto mode = find_second_mode(pool.excess.sizes(), threshold::kFalseAlarmChance / as_real(pools.size()));
    if (!mode) continue;
    // A long batch makes the GPU work up to about twice as long, and is the job's own unevenness.
    const std::vector<Occurrence> occurrences = pool.excess.occurrences_from(mode->threshold);
    const bool stalls =
        2 * std::ranges::count(occurrences, Origin::kHost, &Occurrence::origin) > std::ssize(occurrences);
    if (as_real(mode->size) < (stalls ? threshold::kOrdinarySpread : 1) * as_real(pool.excess.usual())) continue;
    // One stall that caught many ranks at once is not a habit, and nor is one rank's.
    std::set<Index> late;
    std::set<std::uint64_t> moments;
    for (const Account* account : pool.accounts) {
      for (const Occurrence& occurrence : account->excess.occurrences_from(mode->threshold)) {
        late.insert(account->subject);
        moments.insert(occurrence.ordinal);
      }
    }
    if (late.size() < 2 || moments.size() < threshold::kFewestMoments) continue;
    pool.outlier = *mode;
    moving.push_back(&pool);
    ranks.merge(late);
  }
  if (moving.empty()) return;
  Finding finding = summarise(Cause::kArrivalJitter, moving);
  finding.kind = Kind::kMoving;
  finding.pattern = Pattern::kIntermittent;
  finding.period = 0;
  finding.chain.clear();
  finding.ranks.assign(ranks.begin(), ranks.end());
  finding.summary = fmt::format("lateness moves between {} of the {} ranks, {}", ranks.size(), job.ranks.size(),
                                describe_size(finding));
  finding.advice = has_unseen_members(job) ? "None of the ranks that have a trace is always at fault."
                                           : "No device is at fault, so draining a node will not help.";
  finding.advice += " Ask the model's owner about garbage collection, data loading, uneven batches and expert routing.";
  findings.push_back(std::move(finding));
}

void add_role_findings(const Job& job, const Accounts& accounts, const Roles& roles, const WorkMeter& work,
                       std::vector<Finding>& findings) {
  for (const Account* stage : accounts.of_type(Account::kRole)) {
    const Account& account = *stage;
    if (!work.role_totals().contains(account.subject)) continue;
    const WorkMeter::RoleTotals& totals = work.role_totals().at(account.subject);
    const double share = as_real(totals.excess) / as_real(totals.work - totals.excess);
    const double each = as_real(totals.excess) / as_real(totals.gaps);
    // Stages differ a little in any pipeline, and in a short run by the one piece of work that the run's edge cuts off.
    if (share < threshold::kSlowStage + 2 / as_real(totals.gaps) || each < threshold::kSmallestStageExcess) continue;
    const Nanos size = std::max(to_nanos(each), account.excess.sizes().quantile(0.75));
    const Suspect suspect{{&account}, account.excess, {0, size / 2, totals.gaps, size}};
    Finding finding = summarise(Cause::kArrivalJitter, {&suspect});
    finding.ranks = roles.members(account.subject);
    finding.kind = Kind::kRole;
    finding.pattern = Pattern::kSteady;
    finding.period = 0;
    finding.begin = totals.begin;
    finding.end = totals.end;
    const bool alone = finding.ranks.size() == 1;
    finding.summary = fmt::format("the pipeline stage of {} works {} longer than the others, {}",
                                  alone ? describe_rank(job, account.subject) : describe_ranks(job, finding.ranks),
                                  format_share(share), describe_size(finding));
    finding.advice =
        alone ? "The stage has no replica to compare with, so it may be the device or the model. Move the "
                "stage to another node, "
                "and see which the lateness follows."
        : has_unseen_members(job)
            ? "Every replica of the stage that has a trace is as slow. Ask the model's owner to rebalance the stages."
            : "Every replica of the stage is as slow, so no device is at fault. Ask the model's owner "
              "to rebalance the stages.";
    findings.push_back(std::move(finding));
  }
}

// Whether it matters is known only once it is priced.
void add_unseen_finding(const Job& job, const Accounts& accounts, std::vector<Finding>& findings) {
  Finding finding{.kind = Kind::kUntraced, .origin = Origin::kUnknown, .pattern = Pattern::kIntermittent};
  for (const Account* account : accounts.of_type(Account::kUnseen)) {
    finding.wait += account->shown_wait;
    finding.whole_wait += account->wait;
  }
  if (finding.whole_wait == 0) return;
  const bool one = job.missing_ranks.size() == 1;
  finding.summary =
      fmt::format("the others probably waited for {}, which {} no trace", describe_unseen(job), one ? "has" : "have");
  finding.advice = fmt::format(
      "Operations with {0} took longer than their like. {1} may be slow, or may pass on another's lateness, or the "
      "network to {0} may be. Add the missing {2}, and report again.",
      one ? "it" : "them", one ? "It" : "They", one ? "trace" : "traces");
  findings.push_back(std::move(finding));
}

void explain_late_host(const Job& job, const Stalls& stalls, Finding& finding) {
  const bool one_host = finding.host_to_drain != kNobody;
  HostVerdict verdict = explain_late_launches(stalls.around(finding.ranks, finding.size),
                                              one_host ? job.hosts[finding.host_to_drain].name : "these hosts");
  finding.host_cause = verdict.cause;
  if (one_host) {
    finding.advice = std::move(verdict.advice);
  } else if (finding.kind == Kind::kMoving && verdict.cause != HostCause::kUnknown) {
    finding.advice = "No one rank is always at fault. " + verdict.advice;
  }
  // These would follow the job to any node.
  if (verdict.cause == HostCause::kGc || verdict.cause == HostCause::kCpuThrottled) finding.host_to_drain = kNobody;
}

}  // namespace

std::vector<Finding> find_late_ranks(const Attribution& measured, const Report& report) {
  const Job& job = report.job;
  const Accounts& accounts = measured.accounts();
  const Roles& roles = measured.graph().roles();
  const WorkMeter& work = measured.work();
  const SlowRanks slow = find_slow_ranks(job, accounts, roles, work.speeds(), report);
  std::vector<Finding> findings;
  // Where a wait in a missing operation looks like work, one that mostly passes on lateness has the benefit of the
  // doubt.
  std::vector<Suspect> suspects = slow.suspects;
  std::erase_if(suspects, [&](const Suspect& suspect) {
    const Total own = total_of(suspect.accounts, &Account::wait);
    return !report.sees.holes &&
           measured.ledger().relayed_by(suspect.accounts.front()->subject) > threshold::kMostlyRelayed * own;
  });
  add_device_findings(job, suspects, findings);
  for (Finding& finding : findings) {
    for (const Index rank : finding.ranks) finding.delay = std::max(finding.delay, work.speeds()[rank].excess);
    finding.pace = pace_of(finding.ranks.front(), slow, work.speeds());
    // No times are kept of so small an excess, which only the mean of the whole run can show.
    if (finding.size < threshold::kSmallestExcess)
      std::tie(finding.begin, finding.end) = std::tie(report.begin, report.end);
  }
  add_moving_finding(job, slow, roles, findings);
  add_role_findings(job, accounts, roles, work, findings);
  // Longer work that kept nobody waiting, as when a rank set out early, is no finding.
  std::erase_if(findings,
                [](const Finding& f) { return as_real(f.whole_wait) < threshold::kWaitedFor * f.all_excess(); });
  for (Finding& finding : findings) {
    if (finding.origin == Origin::kHost) explain_late_host(job, measured.stalls(), finding);
  }
  add_unseen_finding(job, accounts, findings);
  return findings;
}

}  // namespace nccl_skew
