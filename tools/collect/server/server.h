// Takes clients' connections, and acknowledges their chunks once those are on the disk.
#pragma once

#include <functional>
#include <map>

#include "collect/store/store.h"
#include "metrics_server.h"
#include "nccl_skew/wire/client.h"

namespace nccl_skew::collect {

struct ServerSettings {
  wire::Address address;
  wire::Key key;
  Nanos idle_limit = 15 * kSecond;  // between two whole messages
  std::function<int(const std::vector<Unsynced>&)> sync = sync_to_disk;
};

// The log is called on the thread that runs the server, and the others on the one that writes to the disk.
struct ServerHooks {
  // With the identities that are already stored, when a stream opens again; then with each chunk that is new.
  std::function<void(std::uint64_t stream, std::string chunk)> chunk;
  std::function<void(std::uint64_t stream)> closed;
  std::function<std::string(std::string_view question)> answer;
  std::function<void(std::string line)> log;
};

class Server {
 public:
  // Binds at once. Throws Error.
  Server(const ServerSettings& settings, Store& store, ServerHooks hooks);
  ~Server();

  wire::Address address() const;
  // Until `stop`, and only once. The store belongs to the server meanwhile.
  void run();
  // These are for any thread.
  void stop();
  // It goes with the stream's next acknowledgement, or not at all if the stream is not connected.
  void send(std::uint64_t stream, wire::Move move);
  ServerCounts counts() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace nccl_skew::collect
