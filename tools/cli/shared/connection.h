// The options that say how to reach a collector.
#pragma once

#include "cli/options/command.h"
#include "nccl_skew/wire/client.h"
#include "nccl_skew/wire/keys.h"

namespace nccl_skew::cli {

inline wire::Address parse_address(const std::string& option, std::string_view text) {
  try {
    return wire::Address::parse(text);
  } catch (const wire::WireError& error) {
    throw UsageError(option + ": " + error.what());
  }
}

inline Option key_option(std::string& file) {
  return {"--key-file", &file, "Its key (default: NCCL_SKEW_KEY_FILE, NCCL_SKEW_KEY, or the private one)", "FILE"};
}

inline wire::Key client_key(const std::string& file) {
  const std::optional<wire::Key> given = wire::given_key(file);
  return given ? *given : wire::derive_key(wire::PrivateSecret().read());
}

}  // namespace nccl_skew::cli
