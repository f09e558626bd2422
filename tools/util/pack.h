// Values to bytes and back, between processes that have the same structures. Only caches are stored in this form.
//
// It takes plain data, the standard containers, aggregates of those, and classes whose `members()` ties their state.
#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <variant>

#include "error.h"

namespace nccl_skew::packing {

struct Anything {
  template <class T>
  operator T() const&&;
};

template <class T, class... Fillers>
constexpr std::size_t count_members() {
  if constexpr (requires { T{Fillers{}..., Anything{}}; }) {
    return count_members<T, Fillers..., Anything>();
  } else {
    return sizeof...(Fillers);
  }
}

template <class T>
auto tie_members(T& value) {
#define NCCL_SKEW_TIE(count, ...)                \
  if constexpr (count_members<T>() == (count)) { \
    auto& [__VA_ARGS__] = value;                 \
    return std::tie(__VA_ARGS__);                \
  }
  NCCL_SKEW_TIE(1, a)
  NCCL_SKEW_TIE(2, a, b)
  NCCL_SKEW_TIE(3, a, b, c)
  NCCL_SKEW_TIE(4, a, b, c, d)
  NCCL_SKEW_TIE(5, a, b, c, d, e)
  NCCL_SKEW_TIE(6, a, b, c, d, e, f)
  NCCL_SKEW_TIE(7, a, b, c, d, e, f, g)
  NCCL_SKEW_TIE(8, a, b, c, d, e, f, g, h)
  NCCL_SKEW_TIE(9, a, b, c, d, e, f, g, h, i)
  NCCL_SKEW_TIE(10, a, b, c, d, e, f, g, h, i, j)
  NCCL_SKEW_TIE(11, a, b, c, d, e, f, g, h, i, j, k)
  NCCL_SKEW_TIE(12, a, b, c, d, e, f, g, h, i, j, k, l)
  NCCL_SKEW_TIE(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  NCCL_SKEW_TIE(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
#undef NCCL_SKEW_TIE
}

template <class T, template <class...> class Family>
inline constexpr bool kIsA = false;
template <template <class...> class Family, class... Parts>
inline constexpr bool kIsA<Family<Parts...>, Family> = true;

template <class T>
concept Plain = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>;

struct Writer {
  static constexpr bool kReads = false;
  std::string& out;

  void bytes(const void* data, std::size_t size) { out.append(static_cast<const char*>(data), size); }
};

struct Reader {
  static constexpr bool kReads = true;
  std::string_view rest;

  void expect(std::size_t size) const {
    if (size > rest.size()) throw Error("the processes do not understand each other; are they all the same nccl-skew?");
  }
  void bytes(void* data, std::size_t size) {
    expect(size);
    if (size > 0) std::memcpy(data, rest.data(), size);
    rest.remove_prefix(size);
  }
};

template <std::size_t kIndex = 0, class Variant>
void choose_alternative(Variant& value, std::size_t index) {
  if constexpr (kIndex < std::variant_size_v<Variant>) {
    index == kIndex ? void(value.template emplace<kIndex>()) : choose_alternative<kIndex + 1>(value, index);
  }
}

template <class Io, class T>
void carry(Io& io, T& value);

template <class Io, class T>
void carry_container(Io& io, T& items) {
  std::size_t size = items.size();
  carry(io, size);
  if constexpr (Plain<typename T::value_type> && requires { items.data(); }) {
    if constexpr (Io::kReads) io.expect(size);
    items.resize(size);
    io.bytes(items.data(), size * sizeof(typename T::value_type));
  } else if constexpr (!Io::kReads) {
    for (auto& item : items) carry(io, item);
  } else if constexpr (requires { items.emplace_back(); }) {
    for (; size > 0; --size) carry(io, items.emplace_back());
  } else {
    for (; size > 0; --size) {
      typename T::key_type key{};
      carry(io, key);
      if constexpr (requires { typename T::mapped_type; }) {
        carry(io, items[key]);
      } else {
        items.insert(std::move(key));
      }
    }
  }
}

// Writes `value`, or reads it into one that is newly made.
template <class Io, class T>
void carry(Io& io, T& value) {
  const auto each = [&io](auto&... parts) { (carry(io, parts), ...); };
  if constexpr (std::is_const_v<T>) {  // a key, which is only ever written
    std::remove_const_t<T> copy = value;
    carry(io, copy);
  } else if constexpr (kIsA<T, std::optional>) {
    bool present = value.has_value();
    carry(io, present);
    if (present) carry(io, value ? *value : value.emplace(typename T::value_type{}));
  } else if constexpr (std::is_same_v<T, bool>) {
    char byte = value ? 1 : 0;
    carry(io, byte);
    value = byte != 0;
  } else if constexpr (Plain<T>) {
    io.bytes(&value, sizeof value);
  } else if constexpr (kIsA<T, std::variant>) {
    std::size_t index = value.index();
    carry(io, index);
    if constexpr (Io::kReads) choose_alternative(value, index);
    std::visit(each, value);
  } else if constexpr (requires { value.members(); }) {
    std::apply(each, value.members());
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    std::apply(each, value);
  } else if constexpr (requires { value.size(), value.begin(); }) {
    carry_container(io, value);
  } else {
    std::apply(each, tie_members(value));
  }
}

}  // namespace nccl_skew::packing
