// Lateness follows a device, follows a role, or moves between ranks.
#include <fmt/core.h>

#include <set>

#include "attribute/findings.h"
#include "model/format.h"

namespace nccl_skew {
namespace {

std::string describe_gpu(const Job& job, Index rank) {
  const Rank& found = job.ranks[rank];
  return found.gpu_pci.empty() ? "its GPU" : fmt::format("the GPU at {}", found.gpu_pci);
}

std::string advise_on_device(const Job& job, const Finding& finding) {
  const std::string& host = job.hosts[job.ranks[finding.ranks.front()].host].name;
  const std::string gpu = finding.ranks.size() == 1 ? describe_gpu(job, finding.ranks.front()) : "its GPUs";
  const std::string next = finding.pattern == Pattern::kOneOff
                               ? "It happened too seldom to blame the hardware."
                               : fmt::format("If it stays with {} in another run, drain that node.", host);
  if (finding.origin == Origin::kHost) {
    return fmt::format(
        "It launched late: check {} for CPU contention, data loading and garbage collection, or a wait on its own GPU. "
        "{}",
        host, next);
  }
  if (finding.origin == Origin::kGpu) {
    return fmt::format("It launched in time: check {} for throttling, errors and other processes (nvidia-smi -q). {}",
                       gpu, next);
  }
  return fmt::format("No launch time was recorded, so check both {} and {}. {}", host, gpu, next);
}

Finding device_finding(const Job& job, const std::vector<const Suspect*>& suspects) {
  Finding finding = summarise(Cause::kArrivalJitter, suspects);
  std::uint32_t waiters = 1;
  for (const Suspect* suspect : suspects) {
    finding.ranks.push_back(suspect->accounts.front()->subject);
    for (const Account* account : suspect->accounts) waiters = std::max(waiters, account->most_waiters);
  }
  std::sort(finding.ranks.begin(), finding.ranks.end());
  finding.kind = suspects.size() == 1 ? Kind::kDevice : Kind::kHost;
  finding.summary = fmt::format("{} on {} kept {} waiting, {}", describe_ranks(job, finding.ranks),
                                job.hosts[job.ranks[finding.ranks.front()].host].name, format_count(waiters, "rank"),
                                describe_size(finding));
  finding.advice = advise_on_device(job, finding);
  return finding;
}

// No two GPUs are equally fast. Half a percent more is no fault, unless the others are far closer than that.
bool within_tolerance(const Suspect& suspect) {
  std::vector<Nanos> usual;
  for (const Occurrence& occurrence : suspect.excess.occurrences_from(suspect.outlier.threshold))
    usual.push_back(occurrence.usual);
  const Outlier& outlier = suspect.outlier;
  const bool stark = outlier.size >= 48 * kMicrosecond && as_real(outlier.size) > 12 * outlier.peer_spread;
  return outlier.size < kSmallestExcess + median(usual) / 200 && !stark;
}

// A host's late ranks are one finding when they are most of its ranks, and late by about as much.
void add_device_findings(const Job& job, const std::vector<Suspect>& suspects, std::vector<Finding>& findings) {
  std::map<Index, std::vector<const Suspect*>> by_host;
  for (const Suspect& suspect : suspects)
    by_host[job.ranks[suspect.accounts.front()->subject].host].push_back(&suspect);
  std::vector<std::size_t> residents(job.hosts.size());
  for (const Rank& rank : job.ranks) ++residents[rank.host];
  for (auto& [host, late] : by_host) {
    std::vector<Nanos> sizes;
    for (const Suspect* suspect : late) sizes.push_back(suspect->outlier.size);
    const Nanos size = median(sizes);
    auto apart = std::stable_partition(late.begin(), late.end(), [&](const Suspect* s) {
      return s->outlier.size < 2 * size && size < 2 * s->outlier.size;
    });
    if (2 * static_cast<std::size_t>(apart - late.begin()) <= residents[host]) apart = late.begin();
    if (apart != late.begin()) findings.push_back(device_finding(job, {late.begin(), apart}));
    for (; apart != late.end(); ++apart) findings.push_back(device_finding(job, {*apart}));
  }
}

void add_moving_finding(const Job& job, const Accounts& accounts, const Roles& roles, const std::set<Index>& named,
                        std::vector<Finding>& findings) {
  constexpr std::size_t kFewestMoments = 6;
  std::map<std::uint64_t, Suspect> pools;
  for (const Account* account : accounts.of_type(Account::kWork)) {
    if (named.contains(account->subject)) continue;
    Suspect& pool = pools[hash_of(roles.of(account->subject), account->site)];
    pool.accounts.push_back(account);
    pool.excess.merge(account->excess);
  }
  std::vector<const Suspect*> moving;
  std::set<Index> ranks;
  for (auto& [key, pool] : pools) {
    const auto mode = find_second_mode(pool.excess.sizes(), kFalseAlarmChance / as_real(pools.size()));
    if (!mode) continue;
    // One stall that caught many ranks at once is not a habit, and nor is one rank's.
    std::set<Index> late;
    std::set<std::uint64_t> moments;
    for (const Account* account : pool.accounts) {
      for (const Occurrence& occurrence : account->excess.occurrences_from(mode->threshold)) {
        late.insert(account->subject);
        moments.insert(occurrence.ordinal);
      }
    }
    if (late.size() < 2 || moments.size() < kFewestMoments) continue;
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
  finding.advice =
      "No device is at fault, so draining a node will not help. Ask the model's owner about garbage collection, data "
      "loading, "
      "uneven batches and expert routing.";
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
    if (share < 0.1 + 2 / as_real(totals.gaps) || each < 1.5 * kSmallestExcess) continue;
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
    finding.advice = alone ? "The stage has no replica to compare with, so it may be the device or the model. Move the "
                             "stage to another node, "
                             "and see which the lateness follows."
                           : "Every replica of the stage is as slow, so no device is at fault. Ask the model's owner "
                             "to rebalance the stages.";
    findings.push_back(std::move(finding));
  }
}

}  // namespace

std::vector<Finding> find_late_ranks(const Job& job, const Accounts& accounts, const Roles& roles,
                                     const WorkMeter& work, const Ledger& ledger) {
  std::vector<Suspect> suspects =
      find_suspects(accounts, Account::kWork,
                    {.subject = [](const Account& account) { return account.subject; },
                     .peers = [&](const Account& account) { return roles.of(account.subject); },
                     .neighbours = [&](const Account& account) { return job.ranks[account.subject].host; }});
  std::vector<Finding> findings;
  std::set<Index> named;
  for (const Suspect& suspect : suspects) named.insert(suspect.accounts.front()->subject);
  // Another tool's trace does not show where an operation is missing, and a wait in one looks like work. So a rank
  // that mostly passes on others' lateness gets the benefit of the doubt.
  std::erase_if(suspects, [&](const Suspect& suspect) {
    Total own = 0;
    for (const Account* account : suspect.accounts) own += account->wait;
    return (job.imported && ledger.relayed_by(suspect.accounts.front()->subject) > 4 * own) ||
           within_tolerance(suspect);
  });
  add_device_findings(job, suspects, findings);
  add_moving_finding(job, accounts, roles, named, findings);
  add_role_findings(job, accounts, roles, work, findings);
  // Longer work that kept nobody waiting, as when a rank set out early, is no finding.
  std::erase_if(findings,
                [](const Finding& f) { return as_real(f.wait) < 0.1 * as_real(f.size) * as_real(f.occurrences); });
  return findings;
}

}  // namespace nccl_skew
