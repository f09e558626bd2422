#include "keeper.h"

#include <asio/post.hpp>
#include <utility>

#include "util/error.h"
#include "util/lists.h"

namespace nccl_skew::collect {

template <class Work>
void Keeper::post(Work work) {
  asio::post(writer_, [this, work = std::move(work)]() mutable {
    try {
      work();
    } catch (const std::exception&) {
      replies_.failure(std::current_exception());
    }
  });
}

void Keeper::deliver(Delivery delivery) {
  const std::size_t bytes = total_of(delivery.chunks, [](const std::string& chunk) { return chunk.size(); });
  waiting_bytes_ += bytes;
  post([this, bytes, delivery = std::move(delivery)]() mutable {
    const auto refuse = [&](const char* refusal, const std::exception& problem) {
      forget(delivery.client);  // what it has sent since would leave a gap
      replies_.receipt({.client = delivery.client, .refusal = refusal, .why = problem.what()});
    };
    waiting_bytes_ -= bytes;
    try {
      take(delivery);
    } catch (const wire::WireError& problem) {
      refuse("protocol", problem);
    } catch (const trace::FormatError& problem) {
      refuse("chunk", problem);
    } catch (const Error& problem) {
      refuse("disk", problem);
    }
  });
}

void Keeper::take(Delivery& delivery) {
  if (delivery.question)
    return replies_.receipt({.client = delivery.client, .answer = hooks_.answer(*delivery.question)});
  if (delivery.opens) {
    auto opened = std::make_unique<StoredStream>(store_, *delivery.opens);
    for (const std::string& identity : opened->identities()) hooks_.chunk(*delivery.opens, identity);
    streams_[delivery.client] = std::move(opened);
  }
  if (!streams_.contains(delivery.client)) return;
  StoredStream& stream = *streams_.at(delivery.client);
  for (std::string& chunk : delivery.chunks) {
    if (stream.append(chunk)) hooks_.chunk(stream.id(), std::move(chunk));
  }
  if (!delivery.wants_receipt) return;
  awaiting_.push_back(delivery.client);
  sync();
}

// One sync runs at a time, for all who came during the one before.
void Keeper::sync() {
  if (!in_sync_.empty() || awaiting_.empty()) return;
  std::vector<Unsynced> group;
  for (const std::uint64_t client : awaiting_) {
    if (auto unsynced = streams_.contains(client) ? streams_[client]->take_unsynced() : std::nullopt)
      group.push_back(*unsynced);
  }
  in_sync_ = std::exchange(awaiting_, {});
  asio::post(syncer_, [this, group = std::move(group)]() mutable {
    const int error = settings_.sync(group);
    post([this, group = std::move(group), error] { synced(group, error); });
  });
}

void Keeper::synced(const std::vector<Unsynced>& group, int error) {
  if (error != 0) {
    // Of those who came since, one may have gone on from bytes that are now taken back.
    std::ranges::move(std::exchange(awaiting_, {}), std::back_inserter(in_sync_));
    take_back(group);
  }
  for (const std::uint64_t client : std::exchange(in_sync_, {})) {
    if (!streams_.contains(client)) continue;
    replies_.receipt(error == 0 ? Receipt{client, streams_[client]->next()}
                                : Receipt{client, 0, {}, "disk", "cannot sync its trace: " + error_text(error)});
  }
  sync();
}

void Keeper::forget(std::uint64_t client) {
  if (const auto closed = streams_.extract(client)) hooks_.closed(closed.mapped()->id());
}

void Keeper::close(std::uint64_t client) {
  post([this, client] { forget(client); });
}

void Keeper::tend(bool due) {
  post([this, due] {
    if (due || store_.full()) store_.sweep();
    const std::lock_guard lock(mutex_);
    counts_ = store_.counts();
  });
}

StoreCounts Keeper::counts() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

void Keeper::stop() {
  writer_.stop();
  writer_.join();
  syncer_.join();
}

}  // namespace nccl_skew::collect
