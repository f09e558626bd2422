// Who took part in a job. Ranks, hosts and communicators refer to each other by their index in these lists.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "nccl_skew/trace/records.h"
#include "util/lists.h"

namespace nccl_skew {

inline constexpr std::int32_t kMaxRanks = 1 << 20;

struct Host {
  std::string name;
  RawTime origin;        // roughly what its raw clock read when the job began; good enough to read traces in step
  bool made_up = false;  // its name, since the files give none
  bool profilers_clock = false;  // it stands for one process whose profiler is off from its host's others
};

struct Rank {
  std::int64_t number = 0;  // what the user calls it
  Index host = 0;
  Index process = 0;
  std::int64_t pid = 0;
  std::string gpu_uuid;
  std::string gpu_pci;
  Nanos tick_ns = 0;
  int nccl_version = 0;
  bool external_net = false;
  std::uint64_t stream = 0;  // of its process, if the plugin recorded it
};

// What a group of ranks is for.
enum class Parallelism : std::uint8_t { kUnknown, kData, kTensor, kPipeline, kExpert, kContext };
const char* name_of(Parallelism role);

struct Communicator {
  std::uint64_t id = 0;
  std::string name;
  std::vector<Index> members;  // by rank within it; kNobody where there is no trace
  int present = 0;
  int hosts = 0;
  std::uint64_t kind = 0;  // equal for communicators that play the same part for different ranks
  bool forming = false;    // some ranks have called to make it, and it never came to be
  std::vector<std::int64_t>
      absent;               // of such a one, the numbers of the ranks that belong in its empty places, if known
  std::string description;  // PyTorch's, where the name does not hold it
  // From the diagnoses.
  Parallelism role = Parallelism::kUnknown;
  bool role_inferred = false;  // from its traffic, and not from its name
  std::string label;           // such as "tensor-parallel group 3"; empty if only its name or id is known

  bool is_whole() const { return present == std::ssize(members); }
  Index member_at(std::int64_t position) const {
    return position >= 0 && position < std::ssize(members) ? members[static_cast<std::size_t>(position)] : kNobody;
  }
};

// What stands for an operation's name in such a communicator.
inline constexpr const char* kForming = "CommInit";

struct Link {
  Index from = 0;
  Index to = 0;
  int channel = 0;

  auto operator<=>(const Link&) const = default;
};

// From the job's start.
struct Stretch {
  Nanos begin = 0;
  Nanos end = 0;

  Stretch with(Stretch more) const { return {std::min(begin, more.begin), std::max(end, more.end)}; }
};

// What the first host's system clock read at some time from the job's start.
struct UtcMark {
  Nanos time = 0;
  WallTime utc;
};

// Any may be unknown.
struct Submitter {
  std::string user;
  std::string account;
  std::string partition;
  std::string pod_namespace;

  // Whose code it is.
  const std::string& name() const { return user.empty() ? pod_namespace : user; }
};

struct Job {
  std::string id;
  std::vector<Host> hosts;
  std::vector<Rank> ranks;
  std::vector<Communicator> communicators;
  std::vector<std::int64_t> missing_ranks;
  std::vector<trace::Setting> settings;
  WallTime started;
  // When every rank's records are there, if rotation or a seek has left only some of the run. Else empty.
  std::vector<Stretch> detail;
  Submitter submitter;
  double drift = 0;  // of job time against UTC, as a share

  const Host& host_of(Index rank) const { return hosts[ranks[rank].host]; }
};

// Which of several jobs is meant: the one with this id, else the newest that had begun by that time, else the newest.
struct JobChoice {
  std::string id;
  WallTime begun_by;

  JobChoice(std::string wanted, WallTime time = {}) : id(std::move(wanted)), begun_by(time) {}
  JobChoice(const char* wanted) : id(wanted) {}
};

// Fills in each communicator's `present`, `hosts` and `kind` from its members.
void classify_communicators(Job& job);

// Both leave out kNobody.
std::vector<std::int64_t> numbers_of(const Job& job, const std::vector<Index>& ranks);
std::set<Index> hosts_with(const Job& job, const std::vector<Index>& ranks);
// Whether any communicator has a member with no trace.
bool has_unseen_members(const Job& job);
// "rank 3", "ranks 4-7", or "ranks of unknown numbers"
std::string describe_unseen(const Job& job);

// Its name, or the start of its id.
std::string communicator_name(const Job& job, Index communicator);
// Its label if it has one, that, and its members.
std::string describe_communicator(const Job& job, Index communicator);
// "AllReduce:17", as --explain takes it.
std::string operation_name(Function function, std::uint64_t sequence);
// "rank 3", or "ranks 0-3,8"
std::string describe_ranks(const Job& job, const std::vector<Index>& ranks);
// "rank 3 on node1"
std::string describe_rank(const Job& job, Index rank);

}  // namespace nccl_skew
