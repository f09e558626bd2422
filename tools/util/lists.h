// What the stages do with lists, and C++20 has no call for.
#pragma once

#include <set>
#include <span>
#include <string_view>

#include "util/numbers.h"

namespace nccl_skew {

void append(auto& items, const auto& more) { items.insert(items.end(), more.begin(), more.end()); }

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

template <class Items, class Project = std::identity>
requires(!std::is_convertible_v<Items, std::string_view>) bool contains(const Items& items, const auto& item,
                                                                        Project project = {}) {
  return std::ranges::find(items, item, project) != items.end();
}

// A copy of what a map has under that key.
auto value_at(const auto& map, const auto& key) {
  const auto found = map.find(key);
  return found != map.end() ? std::optional(found->second) : std::nullopt;
}

auto to_vector(auto&& items, const auto& project) {
  std::vector<std::decay_t<decltype(std::invoke(project, *items.begin()))>> all;
  all.reserve(items.size());
  for (auto& item : items) all.push_back(std::invoke(project, item));
  return all;
}

auto to_set(const auto& items, const auto& project) {
  const auto all = to_vector(items, project);
  return std::set(all.begin(), all.end());
}

auto keys_of(const auto& map) {
  return to_vector(map, [](const auto& entry) { return entry.first; });
}

auto values_of(auto map) {
  return to_vector(map, [](auto& entry) { return std::move(entry.second); });
}

auto total_of(const auto& items, const auto& project) {
  std::decay_t<decltype(std::invoke(project, *items.begin()))> total{};
  for (const auto& item : items) total += std::invoke(project, item);
  return total;
}

// The words are in the order of the enumeration.
constexpr const char* word_for(auto value, std::initializer_list<const char*> words) {
  return words.begin()[static_cast<std::size_t>(value)];
}

auto at_most(const auto& items, std::size_t most) { return std::span(items).first(std::min(items.size(), most)); }

void sort_unique(auto& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

// Calls `each` with every run of neighbours that have the same key.
void for_each_run(auto&& items, const auto& key, const auto& each) {
  for (std::size_t begin = 0, end = 0; begin < items.size(); begin = end) {
    while (end < items.size() && std::invoke(key, items[end]) == std::invoke(key, items[begin])) ++end;
    each(std::span(items).subspan(begin, end - begin));
  }
}

// The indices below `size` that are wanted.
std::vector<Index> indices(std::size_t size, const auto& wanted) {
  std::vector<Index> found;
  for (Index i = 0; i < size; ++i) {
    if (wanted(i)) found.push_back(i);
  }
  return found;
}

// The indices below `size` with the highest weights, highest first. A negative weight leaves one out.
std::vector<Index> heaviest(std::size_t size, std::size_t limit, const auto& weight) {
  std::vector<std::pair<double, Index>> weighed;
  for (Index i = 0; i < size; ++i) {
    if (const double value = as_real(weight(i)); value >= 0) weighed.emplace_back(-value, i);
  }
  std::sort(weighed.begin(), weighed.end());
  return to_vector(at_most(weighed, limit), [](const auto& one) { return one.second; });
}

}  // namespace nccl_skew
