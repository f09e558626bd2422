#include <set>

#include "names.h"
#include "text/format.h"

namespace nccl_skew {

namespace {

// PyTorch gives NCCL "description:uid".
std::string given_name(const Communicator& communicator) {
  std::string name = communicator.description.empty() ? communicator.name : communicator.description;
  const std::size_t colon = name.rfind(':');
  if (communicator.description.empty() && colon != std::string::npos && colon + 1 < name.size() &&
      name.find_first_not_of("0123456789abcdef", colon + 1) == std::string::npos)
    name.resize(colon);
  const bool says_nothing = name == "all" || name == "undefined" || name == "mesh_default" ||
                            name.starts_with("default_pg") || name.starts_with("undefined:") || name.starts_with("pg ");
  return says_nothing ? "" : name;
}

// The words of DeviceMesh and Megatron. An expert's own data- and tensor-parallel groups are no expert groups, and one
// that joins two dimensions has no role.
Parallelism role_in(const std::string& name) {
  using enum Parallelism;
  static const std::map<std::string, Parallelism> kWords{
      {"dp", kData},           {"ddp", kData},  {"fsdp", kData},     {"hsdp", kData},     {"efsdp", kData},
      {"data", kData},         {"tp", kTensor}, {"etp", kTensor},    {"tensor", kTensor}, {"pp", kPipeline},
      {"pipeline", kPipeline}, {"ep", kExpert}, {"expert", kExpert}, {"cp", kContext},    {"context", kContext}};
  std::set<Parallelism> roles;
  std::string word;
  for (const char c : lower_case(name) + " ") {
    if (c >= 'a' && c <= 'z') {
      word += c;
    } else if (const auto found = kWords.find(std::exchange(word, {})); found != kWords.end()) {
      roles.insert(found->second);
    }
  }
  if (roles.size() > 1) roles.erase(kExpert);
  if (roles.contains(kData)) roles.erase(kContext);
  return roles.size() == 1 ? *roles.begin() : kUnknown;
}

Parallelism role_shown(const GroupUse& use, bool within_host) {
  const std::uint64_t all = std::accumulate(use.kernels.begin(), use.kernels.end(), std::uint64_t{0});
  const auto mostly = [&](GroupUse::Traffic traffic) {
    return use.kernels[traffic] >= threshold::kFewestRecurrences && 2 * use.kernels[traffic] > all;
  };
  if (mostly(GroupUse::kMessages)) return Parallelism::kPipeline;
  if (mostly(GroupUse::kAllToAlls)) return Parallelism::kExpert;
  if (!mostly(GroupUse::kReductions) || use.steps == 0) return Parallelism::kUnknown;
  const double blocking = as_real(use.blocking) / as_real(std::max<std::uint64_t>(use.followed, 1));
  const double each_step = as_real(use.in_steps) / as_real(use.steps);
  if (blocking > threshold::kBlocking && each_step >= threshold::kFewestLayerCollectives)
    return within_host ? Parallelism::kTensor : Parallelism::kUnknown;
  // On one host, alike collectives that block may be layers that were taken for steps.
  return (use.followed > 0 && blocking < threshold::kOverlapped) ||
                 (!within_host && each_step <= threshold::kMostStepCollectives)
             ? Parallelism::kData
             : Parallelism::kUnknown;
}

// Collectives between the stages of one pipeline, as for tied embeddings, are no parallelism.
void forget_across_stages(Job& job) {
  DisjointSets pipelines(job.ranks.size());
  for (const Communicator& group : job.communicators) {
    if (group.role != Parallelism::kPipeline || group.present == 0) continue;
    const Index first = std::ranges::min(group.members);
    for (const Index rank : group.members) {
      if (rank != kNobody) pipelines.join(first, rank);
    }
  }
  for (Communicator& group : job.communicators) {
    if (!group.role_inferred || group.role == Parallelism::kPipeline) continue;
    std::set<Index> seen;
    if (std::ranges::any_of(group.members,
                            [&](Index rank) { return rank != kNobody && !seen.insert(pipelines.find(rank)).second; }))
      std::tie(group.role, group.role_inferred) = std::pair(Parallelism::kUnknown, false);
  }
}

// Those that play the same part for different ranks are judged together.
void infer_roles(const std::map<Index, GroupUse>& uses, Job& job) {
  std::map<std::uint64_t, GroupUse> by_kind;
  for (const auto& [index, use] : uses) {
    GroupUse& sum = by_kind[job.communicators[index].kind];
    std::ranges::transform(sum.kernels, use.kernels, sum.kernels.begin(), std::plus());
    sum.followed += use.followed;
    sum.blocking += use.blocking;
    sum.in_steps += use.in_steps;
    sum.steps += use.steps;
  }
  for (Communicator& communicator : job.communicators) {
    communicator.role = role_in(given_name(communicator));
    if (communicator.role != Parallelism::kUnknown || !by_kind.contains(communicator.kind)) continue;
    communicator.role = role_shown(by_kind.at(communicator.kind), communicator.hosts == 1);
    communicator.role_inferred = communicator.role != Parallelism::kUnknown;
  }
  forget_across_stages(job);
}

}  // namespace

// Namesakes are numbered from 0, by their lowest rank.
void name_groups(const std::map<Index, GroupUse>& uses, Job& job) {
  infer_roles(uses, job);
  std::map<std::string, std::map<std::vector<Index>, std::vector<Communicator*>>> namesakes;
  for (Communicator& communicator : job.communicators) {
    std::string name = given_name(communicator);
    if (name.empty() && communicator.role_inferred) name = fmt::format("{}-parallel", name_of(communicator.role));
    if (name.empty()) continue;
    std::vector<Index> members = communicator.members;
    std::ranges::sort(members);
    namesakes[name][std::move(members)].push_back(&communicator);
  }
  for (const auto& [name, groups] : namesakes) {
    for (std::size_t number = 0; const auto& [members, communicators] : groups) {
      for (Communicator* communicator : communicators) {
        communicator->label = groups.size() > 1                   ? fmt::format("{} group {}", name, number)
                              : given_name(*communicator).empty() ? name + " group"
                                                                  : name;
      }
      ++number;
    }
  }
}

}  // namespace nccl_skew
