// The CUDA driver, opened at run time. Its few entry points are declared here, so that no toolkit is needed to build.
#pragma once

namespace nccl_skew::cuda {

class Driver {
 public:
  // Inside a job only a driver that is already loaded is used. The tool may load one.
  enum class Load { kIfPresent, kAlways };
  explicit Driver(Load load);
  explicit operator bool() const { return library_ != nullptr; }

  // False when the entry point is missing or fails. The arguments' types must be the entry point's.
  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    auto* function = reinterpret_cast<int (*)(Arguments...)>(find(name));
    return function != nullptr && function(arguments...) == 0;
  }

 private:
  void* find(const char* name) const;
  void* library_;
};

}  // namespace nccl_skew::cuda
