// The time that a process has taken so far, and its threads' CPU time.
#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <string>

namespace rig {

class Spent {
 public:
  // NCCL's threads have no names of their own.
  Spent() {
    for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
      std::string name;
      double nanoseconds = 0;
      std::getline(std::ifstream(thread.path() / "comm"), name);
      std::ifstream(thread.path() / "schedstat") >> nanoseconds;
      if (name == "rig stream") continue;
      const bool calls = thread.path().filename() == std::to_string(getpid());
      (calls ? caller_ : name.starts_with("nccl-skew") ? plugin_ : nccl_) += nanoseconds / 1e9;
    }
  }

  void print_since(const Spent& before) const {
    std::printf("took %f s and %f s of CPU: %f in the calling thread, %f in NCCL's threads, %f in the plugin's\n",
                std::chrono::duration<double>(at_ - before.at_).count(), all_ - before.all_, caller_ - before.caller_,
                nccl_ - before.nccl_, plugin_ - before.plugin_);
  }

 private:
  std::chrono::steady_clock::time_point at_ = std::chrono::steady_clock::now();
  double all_ = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  double caller_ = 0;
  double nccl_ = 0;
  double plugin_ = 0;
};

}  // namespace rig
