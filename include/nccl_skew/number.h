// Numbers in text.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace nccl_skew {

// Takes a number off the front of `text`.
template <class Number, class... Base>
std::optional<Number> take_number(std::string_view& text, Base... base) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return value;
}

// Nothing unless all of the text is one.
template <class Number, class... Base>
std::optional<Number> parse_number(std::string_view text, Base... base) {
  const std::optional<Number> value = take_number<Number>(text, base...);
  return text.empty() ? value : std::nullopt;
}

}  // namespace nccl_skew
