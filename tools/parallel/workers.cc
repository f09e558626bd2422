#include "workers.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>

namespace nccl_skew {
namespace {

// Unwinds a worker when another has failed.
struct Stopped : std::exception {};

}  // namespace

// What one process's workers share.
class Workers::Hub {
 public:
  Hub(std::size_t threads, Transport* transport) : threads_(threads), transport_(transport), posted_(threads) {
    if (transport == nullptr) {
      first_members_.push_back(threads);
      return;
    }
    process_ = transport->me();
    for (const std::string& count : transport->exchange(std::vector(transport->size(), std::to_string(threads))))
      first_members_.push_back(first_members_.back() + std::stoul(count));
    parcels_.resize(threads, std::vector<std::string>(transport->size()));
  }

  const std::vector<std::size_t>& first_workers() const { return first_members_; }
  std::size_t first() const { return first_members_[process_]; }

  void meet(std::size_t me, const Meeting& meeting) {
    const std::size_t thread = me - first();
    posted_[thread] = meeting.outgoing;
    if (transport_ != nullptr) pack(thread, meeting);
    wait([&] { send(); });
    // Nobody may leave while another still takes from its values, so an error waits too.
    std::exception_ptr failure;
    try {
      for (std::size_t other = 0; other < threads_; ++other) meeting.take(first() + other, posted_[other]);
      if (transport_ != nullptr) unpack(thread, meeting);
    } catch (...) {
      failure = std::current_exception();
    }
    wait([&] { received_.clear(); });
    if (failure) std::rethrow_exception(failure);
  }

  void fail(std::exception_ptr failure) {
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = std::move(failure);
    phase_ |= kFailed;
    phase_.notify_all();
  }
  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  static constexpr std::uint32_t kFailed = 1;
  static constexpr std::uint32_t kNextPhase = 2;

  // The last to come runs `last` before any goes on.
  void wait(const auto& last) {
    const std::uint32_t phase = phase_ & ~kFailed;
    if (++arrived_ == threads_) {
      arrived_ = 0;
      last();
      phase_ += kNextPhase;
      phase_.notify_all();
    }
    phase_.wait(phase);
    if (phase_ == (phase | kFailed)) throw Stopped{};
  }

  // Between two processes go the parcels of each sender in turn, for each receiver in turn, each after its size.
  void pack(std::size_t thread, const Meeting& meeting) {
    for (std::size_t process = 0; process < transport_->size(); ++process) {
      std::string& out = parcels_[thread][process];
      for (std::size_t to = first_members_[process]; to < first_members_[process + 1] && process != process_; ++to) {
        const std::size_t head = out.size();
        out.append(sizeof(std::size_t), '\0');
        meeting.pack(to, out);
        const std::size_t size = out.size() - head - sizeof(std::size_t);
        std::memcpy(&out[head], &size, sizeof size);
      }
    }
  }

  void send() {
    if (transport_ == nullptr) return;
    std::vector<std::string> outgoing(transport_->size());
    outgoing.swap(parcels_[0]);
    for (std::size_t thread = 1; thread < threads_; ++thread) {
      for (std::size_t process = 0; process < outgoing.size(); ++process) {
        std::string parcel;
        parcel.swap(parcels_[thread][process]);
        outgoing[process] += parcel;
      }
    }
    received_ = transport_->exchange(std::move(outgoing));
  }

  void unpack(std::size_t thread, const Meeting& meeting) const {
    for (std::size_t process = 0; process < received_.size(); ++process) {
      packing::Reader in{received_[process]};
      for (std::size_t from = first_members_[process]; from < first_members_[process + 1] && process != process_;
           ++from) {
        for (std::size_t to = 0; to < threads_; ++to) {
          std::size_t size = 0;
          in.bytes(&size, sizeof size);
          if (to == thread) meeting.unpack(from, in.rest.substr(0, size));
          in.rest.remove_prefix(std::min(size, in.rest.size()));
        }
      }
    }
  }

  const std::size_t threads_;
  Transport* const transport_;
  std::size_t process_ = 0;
  std::vector<std::size_t> first_members_{0};
  std::vector<void*> posted_;                      // by thread
  std::vector<std::vector<std::string>> parcels_;  // by thread and process
  std::vector<std::string> received_;              // by process
  std::atomic<std::size_t> arrived_ = 0;
  std::atomic<std::uint32_t> phase_ = 0;
  std::mutex mutex_;
  std::exception_ptr failure_;
};

WorkerPool::WorkerPool(std::size_t threads, Transport* transport)
    : hub_(std::make_unique<Workers::Hub>(threads, transport)), workers_(threads) {
  for (std::size_t me = hub_->first(); Workers & workers : workers_) {
    workers.hub_ = hub_.get();
    workers.size_ = hub_->first_workers().back();
    workers.me_ = me++;
  }
}

WorkerPool::~WorkerPool() = default;

void WorkerPool::run(const std::function<void(Workers&)>& work) {
  const auto worker = [&](std::size_t thread) {
    try {
      work(workers_[thread]);
    } catch (...) {
      hub_->fail(std::current_exception());
    }
  };
  std::vector<std::jthread> others;
  try {
    while (others.size() + 1 < workers_.size()) others.emplace_back(worker, others.size() + 1);
    worker(0);
  } catch (const std::system_error& error) {
    hub_->fail(std::make_exception_ptr(
        Error(std::string("cannot start a thread (") + error.what() + "); try fewer --threads")));
  }
  others.clear();
  hub_->rethrow();
}

std::span<const std::size_t> Workers::first_workers() const {
  static constexpr std::size_t kAlone[] = {0, 1};
  return hub_ != nullptr ? std::span(hub_->first_workers()) : std::span<const std::size_t>(kAlone);
}

void Workers::meet(const Meeting& meeting) { hub_->meet(me_, meeting); }

}  // namespace nccl_skew
