#include "net/sockets/transport.h"

#include <strings.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <mutex>
#include <set>

#include "net/sockets/interfaces.h"
#include "process/log.h"
#include "process/settings.h"
#include "samplers/net/rdma.h"

namespace nccl_skew::plugin::sockets {

namespace {

using namespace abi::net;
using abi::kSuccess;
using abi::Result;

struct Transport {
  const char* name = "SkewSocket";
  std::vector<Interface> interfaces;
  std::mutex mutex;
  std::set<Sender*> senders;
};
// Null unless it is offered. It is never destroyed, since NCCL's threads may outlive the exit handlers.
Transport* g_transport = nullptr;
constinit thread_local std::uint16_t t_port = 0;

template <auto kFunction>
struct Guarded;
template <class... Parameters, Result (*kFunction)(Parameters...)>
struct Guarded<kFunction> {
  static Result call(Parameters... arguments) noexcept {
    try {
      return kFunction(arguments...);
    } catch (const std::exception& error) {
      warn_once(error.what());
      return kSystemError;
    }
  }
};

Result succeed() { return kSuccess; }

Result init(void** context) {
  *context = nullptr;
  return kSuccess;
}

Result count_devices(int* count) {
  *count = static_cast<int>(g_transport->interfaces.size());
  return kSuccess;
}

template <int kVersion>
Result describe(int device, void* out) {
  using Own = DeviceProperties<kVersion>;
  const Interface& interface = g_transport->interfaces.at(static_cast<std::size_t>(device));
  const Own own{.name = interface.name.c_str(),
                .pci_path = interface.pci_path.empty() ? nullptr : interface.pci_path.c_str(),
                .guid = static_cast<std::uint64_t>(device),
                .speed_mbps = interface.speed_mbps};
  std::memcpy(out, &own, kVersion == 10 ? offsetof(Own, most_requests) : sizeof own);
  return kSuccess;
}

Result listen_v10(int device, void* address, Listener** made) {
  auto listener = Listener::at(g_transport->interfaces.at(static_cast<std::size_t>(device)).address);
  if (!listener) {
    warn_once("cannot listen for another rank: " + error_text(errno));
    return kSystemError;
  }
  std::memcpy(address, &listener->invitation, sizeof(Invitation));
  *made = new Listener(std::move(*listener));
  return kSuccess;
}

Result connect_v10(int /*device*/, void* /*config*/, const void* address, Stream** made) {
  Invitation invitation;
  std::memcpy(&invitation, address, sizeof invitation);
  if (invitation.magic != Invitation::kMagic) {
    warn_once("another rank uses another network; NCCL_SKEW_REBIND must be the same on all");
    return kInvalidUsage;
  }
  auto sender = std::make_unique<Sender>(invitation);
  if (const Result result = sender->advance(); result != kSuccess) return result;
  const std::lock_guard lock(g_transport->mutex);
  g_transport->senders.insert(sender.get());
  *made = sender.release();
  return kSuccess;
}

Result listen_v11(void* /*context*/, int device, void* address, Listener** made) {
  return listen_v10(device, address, made);
}
Result connect_v11(void* /*context*/, int device, const void* address, Stream** made) {
  return connect_v10(device, nullptr, address, made);
}

// The receiver goes on listening, for the lanes to come.
Result accept(Listener* listener, Stream** made) {
  *made = new Receiver(std::move(*listener));
  return kSuccess;
}

Result register_memory(Stream* /*stream*/, void* /*data*/, std::size_t /*size*/, int /*kind*/, void** handle) {
  *handle = nullptr;
  return kSuccess;
}

Result send(Stream* stream, void* data, std::size_t size, int /*tag*/, void* /*memory*/, void* /*step*/,
            Stream::Request** request) {
  *request = stream->post(data, size);
  t_port = static_cast<Sender*>(stream)->port();
  return kSuccess;
}

Result receive(Stream* stream, int /*count*/, void** data, const std::size_t* sizes, int* /*tags*/, void** /*memory*/,
               void** /*steps*/, Stream::Request** request) {
  *request = stream->post(data[0], sizes[0]);
  t_port = 0;
  return kSuccess;
}

Result test(Stream::Request* request, int* done, int* size) {
  const Result result = request->done ? kSuccess : request->stream->advance();
  *done = request->done ? 1 : 0;
  if (!request->done) return result;
  if (size != nullptr) *size = static_cast<int>(request->size);
  request->stream = nullptr;
  return kSuccess;
}

Result close_sender(Stream* stream) {
  const std::lock_guard lock(g_transport->mutex);
  g_transport->senders.erase(static_cast<Sender*>(stream));
  delete stream;
  return kSuccess;
}

template <class Object>
Result close(Object* object) {
  delete object;
  return kSuccess;
}

// Each function declares only the leading parameters that it uses.
template <auto kFunction>
const void* entry() {
  return reinterpret_cast<const void*>(Guarded<kFunction>::call);
}

template <int kVersion>
const void* table() {
  static const auto entries = [] {
    std::array<const void*, kEntries> all{g_transport->name};
    all[kInit] = kVersion == 10 ? entry<succeed>() : entry<init>();
    all[kDevices] = entry<count_devices>();
    all[kProperties] = entry<describe<kVersion>>();
    all[kListen] = kVersion == 10 ? entry<listen_v10>() : entry<listen_v11>();
    all[kConnect] = kVersion == 10 ? entry<connect_v10>() : entry<connect_v11>();
    all[kAccept] = entry<accept>();
    all[kRegister] = entry<register_memory>();
    all[kDeregister] = all[kFinalize] = entry<succeed>();
    all[kSend] = entry<send>();
    all[kReceive] = entry<receive>();
    all[kTest] = entry<test>();
    all[kCloseSend] = entry<close_sender>();
    all[kCloseReceive] = entry<close<Stream>>();
    all[kCloseListen] = entry<close<Listener>>();
    return all;
  }();
  return static_cast<const void*>(entries.data());
}

}  // namespace

void prepare(bool has_site_plugin) {
  bool wanted = false;
  std::vector<std::string> problems;
  choose("NCCL_SKEW_REBIND", {"0", "1"}, wanted, problems);
  for (const std::string& problem : problems) warn_once(problem);
  if (!wanted) return;
  const bool named = strcasecmp(environment("NCCL_NET").c_str(), "Socket") == 0;
  const bool rdma = !named && environment("NCCL_IB_DISABLE") != "1" && !active_rdma_device().empty();
  std::vector<Interface> interfaces = find_interfaces();
  if (has_site_plugin || rdma || interfaces.empty()) {
    warn_once(std::string("NCCL_SKEW_REBIND is for sockets only, and has no effect, since ") +
              (has_site_plugin ? "the site has a net plugin"
               : rdma          ? "an RDMA port is active"
                               : "no interface fits"));
    return;
  }
  g_transport = new Transport{.interfaces = std::move(interfaces)};
  if (named) g_transport->name = "Socket";
}

const void* table_for(std::string_view symbol) {
  if (g_transport == nullptr) return nullptr;
  return symbol == "ncclNetPlugin_v10"   ? table<10>()
         : symbol == "ncclNetPlugin_v11" ? table<11>()
         : symbol == "ncclNetPlugin_v12" ? table<12>()
                                         : nullptr;
}

std::uint16_t port_of_last_post() { return g_transport != nullptr ? t_port : 0; }

void rebind(std::uint16_t port, bool back) {
  if (g_transport == nullptr) return;
  const std::lock_guard lock(g_transport->mutex);
  for (Sender* sender : g_transport->senders) sender->ask_to_move(port, back);
}

}  // namespace nccl_skew::plugin::sockets
