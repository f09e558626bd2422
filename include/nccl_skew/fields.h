// Lists a struct's fields, for whatever stores, sends or prints it.
#pragma once

#include <string_view>
#include <tuple>

#define NCCL_SKEW_FIELDS(...)                                   \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__; \
  auto members() { return std::tie(__VA_ARGS__); }              \
  auto members() const { return std::tie(__VA_ARGS__); }

namespace nccl_skew {

void for_each_field(auto& record, auto&& visit) {
  std::apply([&](auto&... values) { (visit(values), ...); }, record.members());
}

// Calls `visit` with each field's name, and its value in each of the records.
template <std::size_t kIndex = 0>
void for_each_named_field(auto&& visit, auto& record, auto&... others) {
  if constexpr (kIndex < std::tuple_size_v<decltype(record.members())>) {
    std::string_view names = record.kFieldNames;
    for (std::size_t i = 0; i < kIndex; ++i) names.remove_prefix(names.find(' ') + 1);
    visit(names.substr(0, names.find(',')), std::get<kIndex>(record.members()), std::get<kIndex>(others.members())...);
    for_each_named_field<kIndex + 1>(visit, record, others...);
  }
}

}  // namespace nccl_skew
