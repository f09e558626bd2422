// Facts about the libnccl that is loaded, which differ between releases.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rig {

// A member of one of NCCL's structures, as layout.py found it.
struct Field {
  std::size_t bit = 0;
  std::size_t bits = 0;

  std::size_t size() const { return bits / 8; }
  std::uint64_t read(const char* structure) const;
  template <class T>
  T* in(char* structure) const {
    return reinterpret_cast<T*>(structure + bit / 8);
  }
};

bool has_field(const std::string& name);
Field find_field(const std::string& name);  // dies when there is none
#define FIELD(name)                                        \
  ([]() -> const rig::Field& {                             \
    static const rig::Field field = rig::find_field(name); \
    return field;                                          \
  }())

int nccl_version();
const std::vector<int>& function_rows();  // NCCL's table from a kernel's row to its id

// A function that dies, naming the call that the rig lacks.
void* missing_function(const char* name);

}  // namespace rig
