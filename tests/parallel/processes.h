// Threads that stand in for processes, so that everything between them is packed.
#pragma once

#include <barrier>
#include <functional>
#include <thread>

#include "parallel/transport.h"

namespace nccl_skew {

inline void run_as_processes(std::size_t count, const std::function<void(Transport&)>& work) {
  struct Post {
    std::barrier<> barrier;
    std::vector<std::vector<std::string>> sent;
  };
  class Process : public Transport {
   public:
    Process(Post& post, std::size_t me) : post_(post), me_(me) {}
    std::size_t size() const override { return post_.sent.size(); }
    std::size_t me() const override { return me_; }
    std::vector<std::string> exchange(std::vector<std::string> outgoing) override {
      post_.sent[me_] = std::move(outgoing);
      post_.barrier.arrive_and_wait();
      std::vector<std::string> incoming;
      for (auto& sent : post_.sent) incoming.push_back(std::move(sent[me_]));
      post_.barrier.arrive_and_wait();
      return incoming;
    }

   private:
    Post& post_;
    std::size_t me_;
  };

  Post post{std::barrier<>(static_cast<std::ptrdiff_t>(count)), std::vector<std::vector<std::string>>(count)};
  std::vector<std::jthread> processes;
  for (std::size_t me = 0; me < count; ++me) {
    processes.emplace_back([&, me] {
      Process process(post, me);
      work(process);
    });
  }
}

}  // namespace nccl_skew
