// A pickle or JSON file as plain data. Nothing in it is run: a pickle that names any class or function is refused.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

namespace nccl_skew::flight_recorder {

class Document {
 public:
  // A missing member, null and a value of another type all read as empty.
  struct Value {
    std::optional<std::int64_t> number;  // or a truth value
    std::string text;
    std::vector<const Value*> items;  // of a dictionary, its keys and values by turns

    const Value& operator[](std::string_view key) const;
    const Value& at(std::size_t index) const;
  };

  // Throws Error, without the file's name.
  explicit Document(const std::string& bytes);
  Document(const Document&) = delete;

  const Value& root() const { return *root_; }

 private:
  class Unpickler;
  Value* add(Value value = {});

  std::deque<Value> values_;  // a pickle may share them, even in a cycle
  const Value* root_ = nullptr;
};

}  // namespace nccl_skew::flight_recorder
