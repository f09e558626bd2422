// What a kernel's function id stands for.
#pragma once

#include <cstdint>

namespace rig {

// In NCCL's own numbering.
enum Protocol { kLl, kLl128, kSimple };
enum Algorithm { kTree, kRing, kOtherAlgorithm };
enum class Pattern { kSendRecv, kAllGather, kBroadcast, kAllReduce, kReduce, kReduceScatter };

struct Function {
  Pattern pattern;
  int algorithm;
  int protocol;
  int reduction;
  int type;
};
Function decode_function(int id);

struct Element {
  int width;
  void (*add)(char* into, const char* from, std::int64_t bytes);
};
Element element_of(const Function& function);

}  // namespace rig
