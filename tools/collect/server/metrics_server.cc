#include "metrics_server.h"

#include <fmt/core.h>
#include <sodium.h>
#include <strings.h>

#include <asio/read_until.hpp>
#include <asio/steady_timer.hpp>
#include <asio/write.hpp>
#include <list>
#include <sstream>

#include "listen.h"
#include "nccl_skew/wire/keys.h"

namespace nccl_skew::collect {
namespace {

using asio::ip::tcp;

struct Scraper {
  tcp::socket socket;
  asio::steady_timer deadline;
  std::string text;  // its request, and then the answer
  bool asked = false;
};
using ScraperPointer = std::shared_ptr<Scraper>;

std::string response(std::string_view status, std::string_view body, std::string_view header = "") {
  return fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n"
      "Connection: close\r\n{}\r\n{}",
      status, body.size(), header, body);
}

}  // namespace

class MetricsServer::Loop {
 public:
  Loop(const MetricsSettings& settings, std::function<std::string()> page, std::function<bool()> is_alive)
      : page_(std::move(page)),
        is_alive_(std::move(is_alive)),
        acceptor_(listen_on(context_, settings.address)),
        pause_(context_),
        settings_{address_of(acceptor_.local_endpoint()), settings.token_file} {
    if (!settings.token_file.empty()) {
      token_ = wire::derive_key(wire::read_secret(settings.token_file));
    } else if (!acceptor_.local_endpoint().address().is_loopback()) {
      const wire::PrivateSecret own("metrics-token");
      token_ = wire::derive_key(own.read_or_make());
      settings_.token_file = own.path();
    }
    accept();
  }

 private:
  friend class MetricsServer;

  void accept() {
    acceptor_.async_accept([this](std::error_code error, tcp::socket socket) {
      if (!error) {
        admit(std::make_shared<Scraper>(Scraper{std::move(socket), asio::steady_timer(context_)}));
        return accept();
      }
      pause_.expires_after(std::chrono::milliseconds(100));
      pause_.async_wait([this](std::error_code) { accept(); });
    });
  }

  void admit(const ScraperPointer& client) {
    if (clients_.size() == kMaxClients) {
      // One that has only just come has had no time to ask.
      const auto older = std::next(clients_.begin(), kMaxClients / 2);
      const auto silent = std::find_if(clients_.begin(), older, [](const auto& c) { return !c->asked; });
      close(ScraperPointer(silent != older ? *silent : clients_.front()));
    }
    clients_.push_back(client);
    client->deadline.expires_after(std::chrono::nanoseconds(kPatience));
    client->deadline.async_wait([this, client](std::error_code) { close(client); });
    asio::async_read_until(client->socket, asio::dynamic_buffer(client->text, kMaxRequestBytes), "\r\n\r\n",
                           [this, client](std::error_code error, std::size_t) {
                             if (error) return close(client);
                             client->asked = true;
                             client->text = answer(client->text);
                             asio::async_write(client->socket, asio::buffer(client->text),
                                               [this, client](std::error_code, std::size_t) { close(client); });
                           });
  }

  void close(const ScraperPointer& client) {
    std::error_code ignored;
    std::ignore = client->socket.close(ignored);
    client->deadline.cancel();
    clients_.remove(client);
  }

  bool is_authorised(std::istream& headers) const {
    if (!token_) return true;
    for (std::string line; std::getline(headers, line);) {
      std::istringstream words(line);
      std::string name;
      std::string scheme;
      std::string token;
      std::getline(std::getline(words, name, ':') >> scheme >> std::ws, token, '\r');
      if (strcasecmp(name.c_str(), "authorization") == 0 && strcasecmp(scheme.c_str(), "bearer") == 0)
        return sodium_memcmp(wire::derive_key(token).data(), token_->data(), token_->size()) == 0;
    }
    return false;
  }

  std::string answer(const std::string& text) const {
    std::istringstream request(text);
    std::string method;
    std::string target;
    request >> method >> target;
    // It tells nothing of any job, and a liveness probe has no token.
    if (target == "/healthz")
      return is_alive_() ? response("200 OK", "ok\n")
                         : response("503 Service Unavailable", "The analysis has stopped.\n");
    if (!is_authorised(request))
      return response("401 Unauthorized", "Send the collector's metrics token.\n", "WWW-Authenticate: Bearer\r\n");
    if (target.substr(0, target.find('?')) != "/metrics") return response("404 Not Found", "Ask for /metrics.\n");
    if (method != "GET") return response("405 Method Not Allowed", "", "Allow: GET\r\n");
    return response("200 OK", page_());
  }

  const std::function<std::string()> page_;
  const std::function<bool()> is_alive_;
  asio::io_context context_;
  tcp::acceptor acceptor_;
  asio::steady_timer pause_;
  MetricsSettings settings_;
  std::optional<wire::Key> token_;     // hashed, so that comparing it tells nothing of its length
  std::list<ScraperPointer> clients_;  // the oldest first
};

MetricsServer::MetricsServer(const MetricsSettings& settings, std::function<std::string()> page,
                             std::function<bool()> is_alive)
    : loop_(std::make_unique<Loop>(settings, std::move(page), std::move(is_alive))) {}
MetricsServer::~MetricsServer() = default;

const MetricsSettings& MetricsServer::settings() const { return loop_->settings_; }
void MetricsServer::run() { loop_->context_.run(); }
void MetricsServer::stop() { loop_->context_.stop(); }

}  // namespace nccl_skew::collect
