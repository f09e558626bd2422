// The threads, of one process or of many, that run an analysis together.
//
// Each worker runs the same code on its own part of the job. They share no state: all must call the functions here in
// the same order, and each call returns once all have made it. Values move between threads, and are packed between
// processes.
#pragma once

#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "transport.h"
#include "util/pack.h"

namespace nccl_skew {

class Workers {
 public:
  // One worker, who waits for nobody.
  Workers() = default;

  std::size_t size() const { return size_; }
  std::size_t me() const { return me_; }
  bool leads() const { return me_ == 0; }
  // A process's workers are numbered from its entry to the next one.
  std::span<const std::size_t> first_workers() const;

  // Gives each worker a value, and gets one from each.
  template <class T>
  std::vector<T> exchange(std::vector<T> outgoing) {
    if (size_ == 1) return outgoing;
    std::vector<T> incoming(size_);
    meet({&outgoing,
          [&](std::size_t from, void* theirs) {
            incoming[from] = std::move((*static_cast<std::vector<T>*>(theirs))[me_]);
          },
          [&](std::size_t to, std::string& out) {
            packing::Writer writer{out};
            T leaving = std::move(outgoing[to]);
            packing::carry(writer, leaving);
          },
          [&](std::size_t from, std::string_view bytes) {
            packing::Reader reader{bytes};
            packing::carry(reader, incoming[from]);
          }});
    return incoming;
  }

  // Every worker's value, by worker.
  template <class T>
  std::vector<T> all_gather(const T& value) {
    return exchange(std::vector<T>(size_, value));
  }

  // All workers' values, merged by `merge(a, b)` into a third.
  template <class T, class Merge>
  T reduce(T value, Merge merge) {
    if (size_ == 1) return value;
    std::vector<T> all = all_gather(value);
    for (std::size_t worker = 1; worker < size_; ++worker) all[0] = merge(std::move(all[0]), all[worker]);
    return std::move(all[0]);
  }
  template <class T>
  T least(T value) {
    return reduce(value, [](T a, const T& b) { return b < a ? b : a; });
  }
  template <class T>
  T most(T value) {
    return reduce(value, [](T a, const T& b) { return a < b ? b : a; });
  }
  bool any(bool value) { return most<int>(value ? 1 : 0) != 0; }

  template <class T>
  T broadcast(T value, std::size_t from = 0) {
    if (size_ == 1) return value;
    std::vector<std::optional<T>> outgoing(size_);
    if (me_ == from) std::ranges::fill(outgoing, value);
    return std::move(*exchange(std::move(outgoing))[from]);
  }

  // Gives each worker a list, and gets all that were given to it, in the order of the givers.
  template <class T>
  std::vector<T> route(std::vector<std::vector<T>> outgoing) {
    std::vector<std::vector<T>> lists = exchange(std::move(outgoing));
    std::size_t total = 0;
    for (const auto& list : lists) total += list.size();
    std::vector<T> all = std::move(lists[0]);
    all.reserve(total);
    for (std::size_t from = 1; from < size_; ++from) {
      std::vector<T> list = std::move(lists[from]);
      std::move(list.begin(), list.end(), std::back_inserter(all));
    }
    return all;
  }
  template <class T>
  std::vector<T> to_all(const std::vector<T>& items) {
    return route(std::vector<std::vector<T>>(size_, items));
  }
  template <class T>
  std::vector<T> to_leader(std::vector<T> items) {
    std::vector<std::vector<T>> outgoing(size_);
    outgoing[0] = std::move(items);
    return route(std::move(outgoing));
  }

  // Calls `take` on the leader with a copy of each item of the others. They go a part at a time, so that they are never
  // all on their way.
  template <class Item, class Items, class Take>
  void hand_in(const Items& items, Take take) {
    constexpr std::size_t kParts = 16;
    auto next = items.begin();
    std::size_t rest = leads() ? 0 : items.size();
    for (std::size_t left = size_ == 1 ? 0 : kParts; left > 0; --left) {
      std::vector<Item> part;
      for (std::size_t count = rest / left; count > 0; --count, --rest) part.emplace_back(*next++);
      for (Item& item : to_leader(std::move(part))) take(item);
    }
  }

  // Copies the others' entries into the leader's map, over those of the last time. No two workers may have the same
  // key.
  template <class Key, class Value>
  void hand_in(std::map<Key, Value>& entries) {
    hand_in<std::pair<Key, Value>>(entries, [&](auto& one) { entries[one.first] = std::move(one.second); });
  }

  // Adds the others' to the leader's, and leaves them with zero.
  template <class T>
  void hand_in_sum(T& sum) {
    const T all = reduce(sum, std::plus());
    sum = leads() ? all : T{};
  }

 private:
  friend class WorkerPool;
  class Hub;
  struct Meeting {
    void* outgoing;
    std::function<void(std::size_t from, void* theirs)> take;
    std::function<void(std::size_t to, std::string& out)> pack;
    std::function<void(std::size_t from, std::string_view bytes)> unpack;
  };
  void meet(const Meeting& meeting);

  Hub* hub_ = nullptr;
  std::size_t size_ = 1;
  std::size_t me_ = 0;
};

// This process's workers, beside those of the transport's other processes.
class WorkerPool {
 public:
  explicit WorkerPool(std::size_t threads, Transport* transport = nullptr);
  ~WorkerPool();

  std::span<Workers> workers() { return workers_; }
  // Runs `work` on each, the first on the calling thread. If one throws, the others here are stopped, that is passed
  // on, and the pool is of no further use.
  void run(const std::function<void(Workers&)>& work);

 private:
  std::unique_ptr<Workers::Hub> hub_;
  std::vector<Workers> workers_;
};

}  // namespace nccl_skew
