#include "net/wrapper.h"

#include <algorithm>
#include <string>
#include <utility>

#include "net/meter.h"
#include "net/site.h"
#include "net/sockets/transport.h"
#include "process/log.h"

namespace nccl_skew::plugin {
namespace {

using namespace abi::net;
using abi::kSuccess;
using abi::Result;

template <int kVersion>
class Wrapper {
 public:
  static OfferedNetwork* offer(const void* site_table) {
    site_ = static_cast<void* const*>(site_table);
    copy_table();
    return &offered_;
  }

 private:
  template <class Function>
  static Function* site(Entry entry) {
    return reinterpret_cast<Function*>(site_.load(std::memory_order_relaxed)[entry]);
  }

  // Entries that the site leaves null stay null, since NCCL tells its abilities by them.
  static void copy_table() {
    std::array<const void*, kEntries> table{};
    std::copy_n(site_.load(), entries_of(kVersion), table.begin());
    const auto intercept = [&](Entry entry, auto* function) {
      if (table[entry] != nullptr) table[entry] = reinterpret_cast<const void*>(function);
    };
    if constexpr (kVersion == 10) {
      intercept(kInit, init_v10);
      intercept(kListen, listen_v10);
      intercept(kConnect, connect_v10);
    } else {
      intercept(kInit, init_v11);
      intercept(kListen, listen_v11);
      intercept(kConnect, connect_v11);
    }
    intercept(kAccept, accept);
    intercept(kSend, send);
    intercept(kReceive, receive);
    intercept(kTest, test);
    intercept(kCloseSend, close<kCloseSend>);
    intercept(kCloseReceive, close<kCloseReceive>);
    intercept(kCloseListen, close<kCloseListen>);
    // Other communicators may be using the table, and then nothing has changed.
    for (std::size_t i = 0; i < kEntries; ++i) {
      if (offered_.table[i] != table[i]) offered_.table[i] = table[i];
    }
  }

  static bool has_devices() {
    int count = 0;
    return site<Devices>(kDevices)(&count) == kSuccess && count > 0;
  }

  // NCCL takes the first of a list that initialises and has a device.
  static Result initialise(const auto& init, const auto& undo) noexcept {
    Result result = init();
    try {
      while (!std::exchange(settled_, true) && has_next_site_library() && (result != kSuccess || !has_devices())) {
        void* next = pass_to_next_site_library(("ncclNetPlugin_v" + std::to_string(kVersion)).c_str());
        if (next == nullptr) break;
        if (result == kSuccess) undo();
        site_ = static_cast<void* const*>(next);
        result = init();
        settled_ = false;
      }
    } catch (const std::exception& error) {
      warn_once(error.what());
    }
    copy_table();  // some plugins choose a transport in `init`, and only then fill in their table and name
    return result;
  }

  static Result init_v10(void* logger, void* profile) {
    return initialise([&] { return site<InitV10>(kInit)(logger, profile); }, [] {});
  }
  static Result init_v11(void** context, std::uint64_t communicator, void* config, void* logger, void* profile) {
    return initialise([&] { return site<InitV11>(kInit)(context, communicator, config, logger, profile); },
                      [&] { site<Close>(kFinalize)(*context); });
  }

  // Connecting does not block: NCCL calls again until the connection is set.
  static Result opened(Result result, int device, void* const* connection) {
    if (result != kSuccess || *connection == nullptr) return result;
    Properties properties{};
    if (site<Describe>(kProperties)(device, &properties) == kSuccess)
      meter::attach(*connection, meter::add_nic(properties, static_cast<const char*>(offered_.table[kName])));
    return result;
  }

  static Result listen_v10(int device, void* address, void** listener) {
    return opened(site<ListenV10>(kListen)(device, address, listener), device, listener);
  }
  static Result listen_v11(void* context, int device, void* address, void** listener) {
    return opened(site<ListenV11>(kListen)(context, device, address, listener), device, listener);
  }
  static Result connect_v10(int device, void* config, void* address, void** connection, void* offload) {
    return opened(site<ConnectV10>(kConnect)(device, config, address, connection, offload), device, connection);
  }
  static Result connect_v11(void* context, int device, void* address, void** connection, void* offload) {
    return opened(site<ConnectV11>(kConnect)(context, device, address, connection, offload), device, connection);
  }

  static Result accept(void* listener, void** connection, void* offload) {
    const Result result = site<Accept>(kAccept)(listener, connection, offload);
    if (result == kSuccess && *connection != nullptr) meter::attach(*connection, meter::nic_of(listener));
    return result;
  }

  template <Entry kEntry>
  static Result close(void* connection) {
    meter::detach(connection);
    return site<Close>(kEntry)(connection);
  }

  static Result send(void* connection, void* data, std::size_t size, int tag, void* memory, void* step,
                     void** request) {
    const Result result = site<Send>(kSend)(connection, data, size, tag, memory, step, request);
    if (result == kSuccess && *request != nullptr) meter::sent(connection, *request, size);
    return result;
  }

  static Result receive(void* connection, int count, void** data, std::size_t* sizes, int* tags, void** memory,
                        void** steps, void** request) {
    const Result result = site<Receive>(kReceive)(connection, count, data, sizes, tags, memory, steps, request);
    if (result == kSuccess && *request != nullptr) meter::awaited(connection, *request, count);
    return result;
  }

  static Result test(void* request, int* done, int* sizes) {
    const Result result = site<Test>(kTest)(request, done, sizes);
    if (result == kSuccess && *done != 0) meter::completed(request, sizes);
    return result;
  }

  static inline std::atomic<void* const*> site_{nullptr};
  static inline bool settled_ = false;  // NCCL holds a lock around `init`
  static constinit inline OfferedNetwork offered_{
      .last_post =
          [] {
            return Post{meter::nic_of_last_post(), sockets::port_of_last_post()};
          },
      .rebind = sockets::rebind,
      .read_nic = meter::read_nic};
};

}  // namespace

OfferedNetwork* wrap_network(std::string_view symbol, const void* site_table) {
  if (symbol == "ncclNetPlugin_v10") return Wrapper<10>::offer(site_table);
  if (symbol == "ncclNetPlugin_v11") return Wrapper<11>::offer(site_table);
  if (symbol == "ncclNetPlugin_v12") return Wrapper<12>::offer(site_table);
  return nullptr;
}

}  // namespace nccl_skew::plugin
