// Answers questions about values that are spread over the workers, such as a median.
#pragma once

#include "util/key_index.h"
#include "util/lists.h"
#include "workers.h"

namespace nccl_skew {

// Values under keys. Each key has an owner among the workers, the same every time, who is sent all of that key's
// values.
template <class Value>
class Pool {
 public:
  // Takes an interest in the key's answer, and returns its place among the answers.
  Index ask(std::uint64_t key) { return values_.add(key); }
  Index add(std::uint64_t key, const Value& value) {
    const Index place = ask(key);
    values_.values()[place].push_back(value);
    return place;
  }
  Index find(std::uint64_t key) const { return values_.index().find(key); }

  // Each owner calls `answer(key, values)` once for each of its keys. The values come in no particular order, and
  // there may be none.
  template <class Answer>
  auto settle(Workers& workers, Answer answer) {
    using Result = decltype(answer(0, values_.at(0)));
    const auto owner = [&](std::uint64_t key) { return hash_of(key) % workers.size(); };
    const std::vector<std::uint64_t> keys = values_.index().keys();
    std::vector<std::vector<Entry>> questions(workers.size());
    for (Index place = 0; place < keys.size(); ++place)
      questions[owner(keys[place])].push_back({keys[place], std::move(values_.values()[place])});
    questions = workers.exchange(std::move(questions));

    Keyed<std::vector<Value>> whole;
    for (auto& entries : questions) {
      for (Entry& entry : entries) {
        std::vector<Value> more = std::move(entry.values);
        std::vector<Value>& values = whole.at(entry.key);
        values.empty() ? values.swap(more) : append(values, more);
      }
    }
    std::vector<Result> found;
    for (const std::uint64_t key : whole.index().keys()) found.push_back(answer(key, whole.values()[found.size()]));
    std::vector<std::vector<Result>> replies(workers.size());
    for (std::size_t worker = 0; worker < workers.size(); ++worker) {
      for (const Entry& entry : questions[worker]) replies[worker].push_back(found[whole.index().find(entry.key)]);
    }
    replies = workers.exchange(std::move(replies));

    std::vector<Result> results;
    std::vector<std::size_t> next(workers.size());
    for (const std::uint64_t key : keys) results.push_back(std::move(replies[owner(key)][next[owner(key)]++]));
    return results;
  }

 private:
  struct Entry {
    std::uint64_t key = 0;
    std::vector<Value> values;
  };

  Keyed<std::vector<Value>> values_;
};

}  // namespace nccl_skew
