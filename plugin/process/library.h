#pragma once

#include <dlfcn.h>

#include <string>

namespace nccl_skew::plugin {

// Spelled as NCCL takes it: a path, a library's name, or the X of libnccl-KIND-X.so. If null, see dlerror.
inline void* open_nccl_plugin(const std::string& kind, const std::string& name) {
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library != nullptr || name.find('/') != std::string::npos || name.ends_with(".so")) return library;
  return dlopen(("libnccl-" + kind + "-" + name + ".so").c_str(), RTLD_NOW | RTLD_LOCAL);
}

}  // namespace nccl_skew::plugin
