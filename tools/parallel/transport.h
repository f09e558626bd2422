// The processes that share one analysis, and the one way in which they talk.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace nccl_skew {

class Transport {
 public:
  virtual ~Transport() = default;
  virtual std::size_t size() const = 0;
  virtual std::size_t me() const = 0;

  // Every process gives bytes for each process, and gets the bytes that each gave for it. Many are empty, and one
  // may pass 2 GiB. Any thread may call it, one at a time.
  virtual std::vector<std::string> exchange(std::vector<std::string> outgoing) = 0;
};

}  // namespace nccl_skew
