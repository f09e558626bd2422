#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>

#include "nccl_skew/file.h"

namespace nccl_skew {

// Its message may be a format and its values.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  template <class First, class... Rest>
  Failure(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest)
      : std::runtime_error(fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...)) {}
};

// Something that could not be done. The message is for the user, and names the file and the cause.
class Error : public Failure {
 public:
  using Failure::Failure;
};

inline Error cannot(std::string_view action, std::string_view what, int error = errno) {
  return Error("cannot {} {}: {}", action, what, error_text(error));
}

// Does the work, and puts the place before any Error of it.
auto naming(std::string_view place, const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error("{}: {}", place, error.what());
  }
}

}  // namespace nccl_skew
