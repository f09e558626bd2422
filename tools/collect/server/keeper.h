// The server's disk work. It has a thread that writes and one that syncs, so a slow disk never stops the sockets'.
#pragma once

#include <asio/thread_pool.hpp>
#include <atomic>
#include <mutex>

#include "server.h"

namespace nccl_skew::collect {

class Keeper {
 public:
  // What one read from a client held. If it wants a receipt, no more is read until then.
  struct Delivery {
    std::uint64_t client = 0;
    std::optional<std::uint64_t> opens;  // a stream
    std::vector<std::string> chunks;
    std::optional<std::string> question;
    bool wants_receipt = false;  // a refusal comes either way
  };
  struct Receipt {
    std::uint64_t client = 0;
    std::uint64_t next = 0;  // of its stream's chunks; those before are on the disk
    std::optional<std::string> answer;
    const char* refusal = nullptr;  // the kind of reason to drop the client
    std::string why;
  };
  // These are called on its thread. The second is for what no client is to blame for.
  struct Replies {
    std::function<void(Receipt)> receipt;
    std::function<void(std::exception_ptr)> failure;
  };

  Keeper(const ServerSettings& settings, Store& store, const ServerHooks& hooks, Replies replies)
      : settings_(settings), store_(store), hooks_(hooks), replies_(std::move(replies)) {}
  ~Keeper() { stop(); }

  // These return at once, and are done in order.
  void deliver(Delivery delivery);
  void close(std::uint64_t client);
  // Applies the retention limits if that is `due`, or the store is full.
  void tend(bool due);

  // Too much is waiting to be written.
  bool backlogged() const { return waiting_bytes_ > kMaxWaitingBytes; }
  StoreCounts counts() const;
  // What is still waiting was never acknowledged, and is left.
  void stop();

 private:
  static constexpr std::size_t kMaxWaitingBytes = std::size_t{64} << 20;

  template <class Work>
  void post(Work work);
  void take(Delivery& delivery);
  void forget(std::uint64_t client);
  void sync();
  void synced(const std::vector<Unsynced>& group, int error);

  const ServerSettings& settings_;
  Store& store_;
  const ServerHooks& hooks_;
  const Replies replies_;
  std::atomic<std::size_t> waiting_bytes_{0};
  mutable std::mutex mutex_;
  StoreCounts counts_;

  // The writing thread's own.
  std::unordered_map<std::uint64_t, std::unique_ptr<StoredStream>> streams_;  // by client
  std::vector<std::uint64_t> awaiting_;
  std::vector<std::uint64_t> in_sync_;

  asio::thread_pool writer_{1};
  asio::thread_pool syncer_{1};
};

}  // namespace nccl_skew::collect
