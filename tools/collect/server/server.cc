#include "server.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <asio/write.hpp>
#include <mutex>
#include <utility>

#include "keeper.h"
#include "listen.h"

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
  bool awaits_disk = false;
  std::optional<std::uint64_t> stream;
  std::size_t ahead = 0;  // bytes, since it last asked for a receipt
  std::string output;
  std::vector<wire::Move> moves;
};
using ClientPointer = std::shared_ptr<Client>;

}  // namespace

class Server::Loop {
 public:
  Loop(const ServerSettings& settings, Store& store, ServerHooks hooks)
      : settings_(settings),
        hooks_(std::move(hooks)),
        acceptor_(listen_on(context_, settings.address)),
        timer_(context_),
        address_(address_of(acceptor_.local_endpoint())),
        keeper_(settings_, store, hooks_, replies()) {
    accept();
    tick();
  }

 private:
  friend class Server;

  Keeper::Replies replies() {
    return {.receipt =
                [this](Keeper::Receipt receipt) {
                  asio::post(context_, [this, receipt = std::move(receipt)] { take(receipt); });
                },
            .failure =
                [this](const std::exception_ptr& error) {
                  asio::post(context_, [error] { std::rethrow_exception(error); });
                }};
  }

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
        std::ranges::find_if(clients_, [](const auto& c) { return !c.second->introduced; })->second;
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
    client->awaits_disk = keeper_.backlogged();
    if (client->awaits_disk) return held_.push_back(client);
    std::error_code error;
    const std::size_t size = client->socket.read_some(asio::buffer(buffer_), error);
    if (error && error != asio::error::would_block) return close(client);
    Keeper::Delivery delivery{client->number};
    try {
      client->channel.feed({buffer_.data(), size});
      while (auto message = client->channel.next()) handle(*client, std::move(*message), delivery);
    } catch (const wire::WireError& problem) {
      return drop(client, "protocol", problem.what());
    }
    client->awaits_disk = delivery.wants_receipt;
    if (delivery.wants_receipt || !delivery.chunks.empty()) keeper_.deliver(std::move(delivery));
    if (!client->awaits_disk) proceed(client);
  }

  void handle(Client& client, wire::Message message, Keeper::Delivery& delivery) {
    const bool first = !std::exchange(client.introduced, true);
    client.heard = now();
    delivery.wants_receipt = delivery.wants_receipt || message.type != MessageType::kAhead;
    if (message.type == MessageType::kAhead && client.stream) {
      client.ahead += message.body.size();
      if (client.ahead > wire::kMaxAheadBytes) throw wire::WireError("it is too far ahead of its last receipt");
      delivery.chunks.push_back(std::move(message.body));
    } else if (message.type == MessageType::kSync && client.stream) {
      client.ahead = 0;
    } else if (message.type == MessageType::kChunk && client.stream && client.ahead == 0) {
      delivery.chunks.push_back(std::move(message.body));
    } else if (message.type == MessageType::kOpen && first) {
      const std::uint64_t stream = wire::decode_number(message.body);
      // After a cut link the process comes back while its old connection still seems open.
      if (const auto old = streams_.find(stream); old != streams_.end()) close(ClientPointer(clients_.at(old->second)));
      client.stream = delivery.opens = stream;
      streams_[stream] = client.number;
    } else if (message.type == MessageType::kQuestion && !delivery.question && !client.stream) {
      delivery.question = std::move(message.body);
    } else {
      throw wire::WireError("it spoke out of turn");
    }
  }

  void take(const Keeper::Receipt& receipt) {
    resume_held();
    if (!clients_.contains(receipt.client)) return;
    const ClientPointer client = clients_.at(receipt.client);
    if (receipt.refusal != nullptr) return drop(client, receipt.refusal, receipt.why);
    client->awaits_disk = false;
    client->heard = now();
    if (receipt.answer) {
      constexpr std::size_t kPartBytes = 1 << 20;
      const std::string_view answer = *receipt.answer;
      for (std::size_t at = 0; at < answer.size(); at += kPartBytes)
        client->output += client->channel.seal(MessageType::kAnswer, answer.substr(at, kPartBytes));
      client->output += client->channel.seal(MessageType::kAnswer, {});
    } else {
      for (const wire::Move move : std::exchange(client->moves, {}))
        client->output += client->channel.seal(MessageType::kRebind, move.encode());
      client->output += client->channel.seal(MessageType::kStored, wire::encode_number(receipt.next));
    }
    proceed(client);
  }

  void resume_held() {
    if (keeper_.backlogged()) return;
    for (const ClientPointer& client : std::exchange(held_, {})) {
      client->heard = now();
      proceed(client);
    }
  }

  void close(const ClientPointer& client) {
    std::error_code ignored;
    std::ignore = client->socket.close(ignored);
    if (const auto stream = std::exchange(client->stream, std::nullopt)) {
      streams_.erase(*stream);
      keeper_.close(client->number);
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
      if (!client->awaits_disk && now() - client->heard > settings_.idle_limit) idle.push_back(client);
    }
    for (const ClientPointer& client : idle) drop(client, "idle", "it went quiet");
    if (!accepting_) accept();
    const bool due = now() - swept_ >= kSweepInterval;
    keeper_.tend(due);
    resume_held();
    if (due) {
      swept_ = now();
      lines_ = 0;
    }
    timer_.expires_after(std::chrono::milliseconds(250));
    timer_.async_wait([this](std::error_code) { tick(); });
    const std::lock_guard lock(mutex_);
    counts_.store = keeper_.counts();
    counts_.streams = streams_.size();
  }

  const ServerSettings settings_;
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
  std::vector<ClientPointer> held_;  // not read from, while the disk is behind
  Keeper keeper_;
  Nanos swept_ = now();
  int lines_ = 0;

  mutable std::mutex mutex_;
  ServerCounts counts_;
};

Server::Server(const ServerSettings& settings, Store& store, ServerHooks hooks)
    : loop_(std::make_unique<Loop>(settings, store, std::move(hooks))) {}
Server::~Server() = default;

wire::Address Server::address() const { return loop_->address_; }

// The keeper calls the hooks, whose owners may be gone soon after this returns.
void Server::run() {
  try {
    loop_->context_.run();
  } catch (...) {
    loop_->keeper_.stop();
    throw;
  }
  loop_->keeper_.stop();
}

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
