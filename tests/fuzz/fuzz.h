#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace fuzz {

// The fuzzer's bytes, taken from the front.
class Input {
 public:
  explicit Input(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::uint8_t byte() { return empty() ? 0 : static_cast<std::uint8_t>(take(1).front()); }
  // A length of one byte, and that many bytes.
  std::string_view piece() { return take(byte()); }
  std::string_view rest() { return take(rest_.size()); }

 private:
  std::string_view rest_;
};

inline void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "it does not hold that %s\n", what);
  std::abort();
}

}  // namespace fuzz

// Defines libFuzzer's entry point. The body follows, and has `input`.
#define FUZZ_TARGET                                                                   \
  static void fuzz_one(fuzz::Input input);                                            \
  extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) { \
    fuzz_one(fuzz::Input({reinterpret_cast<const char*>(data), size}));               \
    return 0;                                                                         \
  }                                                                                   \
  static void fuzz_one(fuzz::Input input)
