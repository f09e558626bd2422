#include "nccl_skew/host_turn.h"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "nccl_skew/file.h"

namespace nccl_skew {
namespace {

// Each held socket plus one. A data loader that kept a copy would hold the turn after its parent had died.
std::array<std::atomic<int>, 64> g_sockets{};

void close_slot(std::atomic<int>& slot) {
  if (const int socket = slot.exchange(0); socket != 0) close(socket - 1);
}

void close_in_child() {
  for (std::atomic<int>& slot : g_sockets) close_slot(slot);
}

// Without a scheduler's id, the ranks of a job are told by their launcher.
std::string job_key(const trace::Process& process) {
  return process.host + '\n' + std::to_string(getuid()) + '\n' + environment("NCCL_SKEW_DIR") + '\n' +
         (process.job.empty() ? std::to_string(getppid()) : process.job);
}

}  // namespace

HostTurn::HostTurn(const std::string& name) : address_("nccl-skew/" + std::to_string(std::hash<std::string>()(name))) {}

HostTurn::HostTurn(const std::string& subject, const trace::Process& process)
    : HostTurn(subject + '\n' + job_key(process)) {}

bool HostTurn::held() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, close_in_child);
  if (slot_ >= 0 && g_sockets[slot_] != 0) return true;
  slot_ = -1;
  // A stream socket that never listens takes no data from anybody.
  const int own = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (own < 0) return false;
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length = offsetof(sockaddr_un, sun_path) + 1 + address_.copy(address.sun_path + 1, address_.size());
  if (bind(own, reinterpret_cast<const sockaddr*>(&address), static_cast<socklen_t>(length)) == 0) {
    for (int slot = 0; slot < std::ssize(g_sockets); ++slot) {
      if (int free = 0; !g_sockets[slot].compare_exchange_strong(free, own + 1)) continue;
      slot_ = slot;
      return true;
    }
  }
  close(own);
  return false;
}

void HostTurn::release() {
  if (slot_ >= 0) close_slot(g_sockets[std::exchange(slot_, -1)]);
}

}  // namespace nccl_skew
