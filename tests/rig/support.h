// Shared by the parts of the rig.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

namespace rig {

[[noreturn]] inline void die(const std::string& why) {
  std::fprintf(stderr, "rig: %s\n", why.c_str());
  std::abort();
}

// A RIG_* variable. Its value may be a comma list with one number for each GPU of the process.
inline double setting(const char* name, double fallback = 0, int device = 0) {
  const char* text = std::getenv(name);
  if (text == nullptr) return fallback;
  char* end = nullptr;
  double value = std::strtod(text, &end);
  for (; device > 0 && *end == ','; --device) value = std::strtod(end + 1, &end);
  return value;
}

}  // namespace rig
