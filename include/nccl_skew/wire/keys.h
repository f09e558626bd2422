// Where keys and tokens are kept. All of these throw WireError.
#pragma once

#include "nccl_skew/wire/channel.h"

namespace nccl_skew::wire {

// White space at either end is no part of it.
std::string read_secret(const std::string& path);

// From the file if one is named, else from NCCL_SKEW_KEY_FILE or NCCL_SKEW_KEY.
std::optional<Key> given_key(const std::string& file = {});

// A random secret in ~/.config/nccl-skew, which only this user can read.
class PrivateSecret {
 public:
  explicit PrivateSecret(std::string_view name = "key");

  const std::string& path() const { return path_; }
  std::string read() const;
  std::string read_or_make() const;

 private:
  std::string path_;
};

}  // namespace nccl_skew::wire
