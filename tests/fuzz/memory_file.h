#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <string>

#include "fuzz.h"

namespace fuzz {

// The path of a file with these bytes, until the next call.
inline std::string memory_file(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  require(ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes), "it is written");
  return "/proc/self/fd/" + std::to_string(file);
}

}  // namespace fuzz
