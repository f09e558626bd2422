// Net plugins that move nothing, for what the wrapper does with their tables:
//   full    net v9 to v12 and every other interface. It picks its name and one function only in `init`.
//   old     net v10 alone.
//   broken  net v10 to v12, which fail to initialise, and a tuner that works.
#include <array>
#include <cstddef>
#include <cstdint>

namespace {

using Table = std::array<const void*, 22>;

template <class Function>
const void* erased(Function* function) {
  return reinterpret_cast<const void*>(function);
}

int succeed() { return 0; }

int one_device(int* count) {
  *count = 1;
  return 0;
}

int describe(int, const char** name) {
  *name = "null0";
  return 0;
}

// A request is a flag, which says whether it is done.
std::array<std::array<int, 32>, 512> g_objects;
std::size_t g_next = 0;
int make(void** object) {
  *object = &g_objects[g_next++ % g_objects.size()];
  return 0;
}
int connect(void*, void*, void*, void** connection) { return make(connection); }
int send(void*, void*, std::size_t, int, void*, void*, void** request) { return make(request); }
int receive(void*, int, void*, void*, void*, void*, void*, void** request) { return make(request); }

int test(const int* request, int* done, int*) {
  *done = *request;
  return 0;
}

int init();

Table network(const char* name) {
  Table table{name, erased(init), erased(one_device), erased(describe), nullptr, erased(connect)};
  table[10] = erased(send);
  table[11] = erased(receive);
  table[13] = erased(test);
  table[14] = table[20] = erased(succeed);
  return table;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
#if defined(SITE_full)
Table ncclNetPlugin_v9 = network("Undecided");
Table ncclNetPlugin_v10 = network("Undecided");
Table ncclNetPlugin_v11 = network("Undecided");
Table ncclNetPlugin_v12 = network("Undecided");
Table ncclCollNetPlugin_v10{"CollNet"};
Table ncclGinPlugin_v11{"Gin"};
Table ncclRmaPlugin_v13{"Rma"};
Table ncclTunerPlugin_v5{"Tuner"};
#elif defined(SITE_old)
Table ncclNetPlugin_v10 = network("Old");
#else
Table ncclNetPlugin_v10 = network("Broken");
Table ncclNetPlugin_v11 = network("Broken");
Table ncclNetPlugin_v12 = network("Broken");
Table ncclTunerPlugin_v4{"SiteTuner", erased(succeed), erased(succeed), erased(succeed)};
#endif
}
#pragma GCC visibility pop

namespace {

int init() {
#if defined(SITE_full)
  for (Table* table : {&ncclNetPlugin_v10, &ncclNetPlugin_v11, &ncclNetPlugin_v12}) {
    (*table)[0] = "Full";
    (*table)[8] = erased(succeed);
  }
#elif defined(SITE_broken)
  return 2;
#endif
  return 0;
}

}  // namespace
