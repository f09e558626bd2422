#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>

#include "nccl_skew/file.h"

namespace nccl_skew {

// Something that could not be done. The message is for the user, and names the file and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline Error cannot(std::string_view action, std::string_view what, int error = errno) {
  return Error(fmt::format("cannot {} {}: {}", action, what, error_text(error)));
}

// Does the work, and puts the place before any Error of it.
auto naming(std::string_view place, const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", place, error.what()));
  }
}

}  // namespace nccl_skew
