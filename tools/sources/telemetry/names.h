// What a leaf of OpenConfig's tree is. Prometheus turns all punctuation into underscores, so every name is read that
// way.
#pragma once

#include "model/switches.h"

namespace nccl_skew {

enum class Label : std::uint8_t { kPeer, kPeerPort, kOwnName };

// In lower case, with an underscore for every other character.
std::string plain_name(std::string_view text);

// These take a path as a plain name.
std::optional<Signal> signal_of(std::string_view path);
std::optional<Label> label_of(std::string_view path);
// The end of the path that `signal_of` knows it by.
std::string_view leaf_of(std::string_view path);
// Matches every such path.
std::string known_paths_pattern();

// Where a value is from: the keys on its path.
struct Keys {
  std::string source;
  std::string port;
  std::string queue;

  // As gnmic names them: "interface_name". Others are passed over.
  void set(std::string_view key, std::string_view value);
};

}  // namespace nccl_skew
