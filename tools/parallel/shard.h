// One worker's part of a job: some whole hosts, and all that their ranks did.
#pragma once

#include "model/job.h"
#include "workers.h"

namespace nccl_skew {

class Shard {
 public:
  // `processes` says which process can read each host's records. Without it, the first can read all.
  Shard(const Job& job, Workers& workers, const std::vector<Index>& processes = {});

  // The job has more communicators, or they have more members. Each keeps its owner.
  void regroup();

  const Job& job() const { return job_; }
  Workers& workers() const { return workers_; }
  // All are in ascending order.
  const std::vector<Index>& hosts() const { return hosts_; }
  const std::vector<Index>& ranks() const { return ranks_; }
  const std::vector<Index>& ranks_on(Index own_host) const { return residents_[own_host]; }

  Index home_of_host(Index host) const { return host_homes_[host]; }
  Index home_of(Index rank) const { return places_[rank].home; }
  bool has(Index rank) const { return home_of(rank) == workers_.me(); }
  // A rank's place among its home's.
  Index slot_of(Index rank) const { return places_[rank].slot; }

  // The home of one of its members. It has every operation of the communicator, and keeps its accounts.
  Index owner_of(Index communicator) const { return communicators_[communicator].owner; }
  bool owns(Index communicator) const { return owner_of(communicator) == workers_.me(); }
  // Whether its members have several homes, and how many are at home here.
  bool spans(Index communicator) const { return communicators_[communicator].spans; }
  Index members_here(Index communicator) const { return communicators_[communicator].here; }

 private:
  struct Place {
    Index home;
    Index slot;
  };
  struct Group {
    Index owner = kNobody;
    Index here = 0;
    bool spans = false;
  };

  const Job& job_;
  Workers& workers_;
  std::vector<Index> host_homes_;
  std::vector<Place> places_;
  std::vector<Group> communicators_;
  std::vector<Index> hosts_;
  std::vector<Index> ranks_;
  std::vector<std::vector<Index>> residents_;
};

// A value for each of a shard's own ranks.
template <class T>
class ByRank {
 public:
  explicit ByRank(const Shard& shard) : shard_(&shard), values_(shard.ranks().size()) {}
  ByRank(const Shard& shard, const T& value) : shard_(&shard), values_(shard.ranks().size(), value) {}

  T& operator[](Index rank) { return values_[shard_->slot_of(rank)]; }
  const T& operator[](Index rank) const { return values_[shard_->slot_of(rank)]; }
  // That of the rank so many places on, or null.
  const T* after(Index rank, std::size_t places) const {
    return shard_->slot_of(rank) + places < values_.size() ? &values_[shard_->slot_of(rank) + places] : nullptr;
  }
  auto begin() { return values_.begin(); }
  auto end() { return values_.end(); }

 private:
  const Shard* shard_;
  std::vector<T> values_;
};

}  // namespace nccl_skew
