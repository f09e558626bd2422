#pragma once

#include <stdexcept>

namespace nccl_skew {

// Something that could not be done. The message is for the user, and names the file and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace nccl_skew
