#pragma once

#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>

#include "nccl_skew/wire/client.h"
#include "util/error.h"

namespace nccl_skew::collect {

inline wire::Address address_of(const asio::ip::tcp::endpoint& endpoint) {
  return {endpoint.address().to_string(), endpoint.port()};
}

// Throws Error.
inline asio::ip::tcp::acceptor listen_on(asio::io_context& context, const wire::Address& address) {
  using asio::ip::tcp;
  try {
    return {context, *tcp::resolver(context)
                          .resolve(address.host, std::to_string(address.port), tcp::resolver::numeric_service)
                          .begin()};
  } catch (const std::system_error& error) {
    throw Error("cannot listen on " + address.text() + ": " + error.code().message());
  }
}

}  // namespace nccl_skew::collect
