#include "server.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <asio/thread_pool.hpp>
#include <asio/write.hpp>
#include <mutex>
#include <utility>

#include "listen.h"
#include "util/error.h"

namespace nccl_skew::collect {
namespace {

using asio::ip::tcp;
using wire::MessageType;

constexpr Nanos kSweepInterval = 60 * kSecond;
constexpr int kMaxLinesPerSweep = 20;

Nanos now() { return read_clock(CLOCK_MONOTONIC); }

// Each stream needs a socket and a file. The rest are for metrics and for the collector itself.
std::size_t most_clients() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, 1 << 18);
  setrlimit(RLIMIT_NOFILE, &limit);
  getrlimit(RLIMIT_NOFILE, &limit);
  return (std::max<rlim_t>(limit.rlim_cur, 130) - 128) / 2;
}

struct Client {
  std::uint64_t number;
  tcp::socket socket;
  wire::Channel channel;
  std::string name;
  Nanos heard = now();
  bool introduced = false;
  bool awaits_sync = false;
  std::unique_ptr<StoredStream> stream;
  std::string output;
  std::vector<wire::Move> moves;
};
using ClientPointer = std::shared_ptr<Client>;

}  // namespace

class Server::Loop {
 public:
  Loop(const ServerSettings& settings, Store& store, ServerHooks hooks)
      : settings_(settings),
        store_(store),
        hooks_(std::move(hooks)),
        acceptor_(listen_on(context_, settings.address)),
        timer_(context_),
        address_(address_of(acceptor_.local_endpoint())) {
    accept();
    tick();
  }

  // Handlers that never ran still hold their clients.
  ~Loop() {
    syncer_.join();
    for (const auto& [number, client] : clients_) client->stream.reset();
  }

 private:
  friend class Server;

  void accept() {
    accepting_ = true;
    acceptor_.async_accept([this](std::error_code error, tcp::socket socket) {
      accepting_ = false;
      if (error) return log("cannot accept a client: " + error.message());  // `tick` tries again
      admit(std::move(socket));
      accept();
    });
  }

  void admit(tcp::socket socket) {
    std::error_code gone;
    std::ignore = socket.non_blocking(true, gone);
    std::ignore = socket.set_option(tcp::no_delay(true), gone);
    const std::string name = address_of(socket.remote_endpoint(gone)).text();
    const auto client = std::make_shared<Client>(Client{
        ++admitted_, std::move(socket), {wire::Channel::kCollector, settings_.key, wire::random_secret()}, name});
    clients_[client->number] = client;
    client->output = client->channel.greeting();
    proceed(client);
    if (clients_.size() <= most_clients_) return;
    // Strangers cannot crowd out a job. The oldest of them goes, which may be this one.
    const ClientPointer stranger =
        std::find_if(clients_.begin(), clients_.end(), [](const auto& c) { return !c.second->introduced; })->second;
    drop(stranger, "full", fmt::format("the open-file limit allows {} clients", most_clients_));
  }

  // Nothing more is read from a client until it has taken what it was sent, so its output cannot pile up.
  void proceed(const ClientPointer& client) {
    if (client->output.empty()) {
      return client->socket.async_wait(tcp::socket::wait_read,
                                       [this, client](std::error_code error) { error ? close(client) : read(client); });
    }
    asio::async_write(client->socket, asio::buffer(client->output), [this, client](std::error_code error, std::size_t) {
      std::string().swap(client->output);
      error ? close(client) : read(client);
    });
  }

  void read(const ClientPointer& client) {
    std::error_code error;
    const std::size_t size = client->socket.read_some(asio::buffer(buffer_), error);
    if (error && error != asio::error::would_block) return close(client);
    bool any = false;
    try {
      client->channel.feed({buffer_.data(), size});
      for (; auto message = client->channel.next(); any = true) handle(*client, std::move(*message));
    } catch (const wire::WireError& problem) {
      return drop(client, "protocol", problem.what());
    } catch (const trace::FormatError& problem) {
      return drop(client, "chunk", problem.what());
    } catch (const Error& problem) {
      return drop(client, "disk", problem.what());
    }
    if (any) client->heard = now();
    if (!any || !client->stream) return proceed(client);
    client->awaits_sync = true;
    awaiting_.push_back(client);
    sync();
  }

  // One sync runs at a time, for all who came during the one before. Nothing is read from them meanwhile.
  void sync() {
    if (!in_sync_.empty() || awaiting_.empty()) return;
    std::vector<Unsynced> group;
    for (const ClientPointer& client : awaiting_) {
      if (auto unsynced = client->stream ? client->stream->take_unsynced() : std::nullopt) group.push_back(*unsynced);
    }
    in_sync_ = std::exchange(awaiting_, {});
    asio::post(syncer_, [this, group = std::move(group)]() mutable {
      const int error = settings_.sync(group);
      asio::post(context_, [this, group = std::move(group), error] { synced(group, error); });
    });
  }

  void synced(const std::vector<Unsynced>& group, int error) {
    if (error != 0) {
      // Of those who came since, one may have gone on from bytes that are now taken back.
      std::ranges::move(std::exchange(awaiting_, {}), std::back_inserter(in_sync_));
      take_back(group);
    }
    for (const ClientPointer& client : std::exchange(in_sync_, {})) {
      if (!client->stream) continue;
      if (error != 0) {
        drop(client, "disk", "cannot sync its trace: " + error_text(error));
        continue;
      }
      client->awaits_sync = false;
      client->heard = now();
      for (const wire::Move move : std::exchange(client->moves, {}))
        client->output += client->channel.seal(MessageType::kRebind, move.encode());
      client->output += client->channel.seal(MessageType::kStored, wire::encode_number(client->stream->next()));
      proceed(client);
    }
    sync();
  }

  void handle(Client& client, wire::Message message) {
    const bool first = !std::exchange(client.introduced, true);
    if (message.type == MessageType::kChunk && client.stream) {
      if (client.stream->append(message.body)) hooks_.chunk(client.stream->id(), std::move(message.body));
    } else if (message.type == MessageType::kOpen && first) {
      open(client, wire::decode_number(message.body));
    } else if (message.type == MessageType::kQuestion && client.output.empty() && !client.stream) {
      constexpr std::size_t kPartBytes = 1 << 20;
      const std::string answer = hooks_.answer(message.body);
      for (std::size_t at = 0; at < answer.size(); at += kPartBytes)
        client.output += client.channel.seal(MessageType::kAnswer, std::string_view(answer).substr(at, kPartBytes));
      client.output += client.channel.seal(MessageType::kAnswer, {});
    } else {
      throw wire::WireError("it spoke out of turn");
    }
  }

  // After a cut link the process comes back while its old connection still seems open.
  void open(Client& client, std::uint64_t stream) {
    if (const auto old = streams_.find(stream); old != streams_.end()) close(ClientPointer(clients_.at(old->second)));
    client.stream = std::make_unique<StoredStream>(store_, stream);
    streams_[stream] = client.number;
    for (const std::string& identity : client.stream->identities()) hooks_.chunk(stream, identity);
  }

  void close(const ClientPointer& client) {
    std::error_code ignored;
    std::ignore = client->socket.close(ignored);
    if (client->stream) {
      streams_.erase(client->stream->id());
      hooks_.closed(client->stream->id());
      client->stream.reset();
    }
    clients_.erase(client->number);
  }

  void drop(const ClientPointer& client, const char* reason, const std::string& why) {
    log(fmt::format("dropped {}: {}", client->name, why));
    close(client);
    const std::lock_guard lock(mutex_);
    ++counts_.dropped[reason];
  }

  void log(std::string line) {
    if (++lines_ == kMaxLinesPerSweep) line += "; for the rest of this minute, such clients are only counted";
    if (lines_ <= kMaxLinesPerSweep) hooks_.log(std::move(line));
  }

  void tick() {
    std::vector<ClientPointer> idle;
    for (const auto& [number, client] : clients_) {
      if (!client->awaits_sync && now() - client->heard > settings_.idle_limit) idle.push_back(client);
    }
    for (const ClientPointer& client : idle) drop(client, "idle", "it went quiet");
    if (!accepting_) accept();
    const bool due = now() - swept_ >= kSweepInterval;
    if (due || store_.full()) store_.sweep();
    if (due) {
      swept_ = now();
      lines_ = 0;
    }
    timer_.expires_after(std::chrono::milliseconds(250));
    timer_.async_wait([this](std::error_code) { tick(); });
    const std::lock_guard lock(mutex_);
    counts_.store = store_.counts();
    counts_.streams = streams_.size();
  }

  const ServerSettings settings_;
  Store& store_;
  const ServerHooks hooks_;
  const std::size_t most_clients_ = most_clients();
  asio::io_context context_;
  tcp::acceptor acceptor_;
  asio::steady_timer timer_;
  wire::Address address_;
  bool accepting_ = false;
  std::uint64_t admitted_ = 0;
  std::map<std::uint64_t, ClientPointer> clients_;            // by number, so the oldest first
  std::unordered_map<std::uint64_t, std::uint64_t> streams_;  // their clients' numbers
  std::vector<char> buffer_ = std::vector<char>(StoredStream::kMaxUnsyncedBytes / 2);
  std::vector<ClientPointer> awaiting_;
  std::vector<ClientPointer> in_sync_;
  asio::thread_pool syncer_{1};
  Nanos swept_ = now();
  int lines_ = 0;

  mutable std::mutex mutex_;
  ServerCounts counts_;
};

Server::Server(const ServerSettings& settings, Store& store, ServerHooks hooks)
    : loop_(std::make_unique<Loop>(settings, store, std::move(hooks))) {}
Server::~Server() = default;

wire::Address Server::address() const { return loop_->address_; }
void Server::run() { loop_->context_.run(); }
void Server::stop() { loop_->context_.stop(); }

void Server::send(std::uint64_t stream, wire::Move move) {
  asio::post(loop_->context_, [&loop = *loop_, stream, move] {
    if (const auto open = loop.streams_.find(stream); open != loop.streams_.end())
      loop.clients_.at(open->second)->moves.push_back(move);
  });
}

ServerCounts Server::counts() const {
  const std::lock_guard lock(loop_->mutex_);
  return loop_->counts_;
}

}  // namespace nccl_skew::collect
