#include "document.h"

#include <simdjson.h>

#include <unordered_map>
#include <utility>

#include "util/error.h"
#include "util/lists.h"

namespace nccl_skew::flight_recorder {

namespace {

constexpr std::size_t kMaxValues = 1 << 22;
const Document::Value kNothing;

}  // namespace

const Document::Value& Document::Value::operator[](std::string_view key) const {
  for (std::size_t i = 0; i + 1 < items.size(); i += 2) {
    if (items[i]->text == key) return *items[i + 1];
  }
  return kNothing;
}

const Document::Value& Document::Value::at(std::size_t index) const {
  return index < items.size() ? *items[index] : kNothing;
}

Document::Value* Document::add(Value value) {
  if (values_.size() == kMaxValues) throw Error("it has more than the limit of 4,194,304 values");
  return &values_.emplace_back(std::move(value));
}

// The opcodes for plain data of protocols 2 to 5, as Python's `pickletools` describes them.
class Document::Unpickler {
 public:
  Unpickler(Document& document, std::string_view bytes) : document_(document), rest_(bytes) {}

  const Value* run() {
    for (char opcode = take(1).front(); opcode != '.'; opcode = take(1).front()) {
      if (!push_scalar(opcode) && !build(opcode) && !remember(opcode))
        throw Error("this pickle is not plain data: it has the opcode {:#04x}", static_cast<unsigned char>(opcode));
      if (stack_.size() + marks_.size() + memo_.size() > 2 * kMaxValues) throw Error("the pickle is damaged");
    }
    return top();
  }

 private:
  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) throw Error("the pickle is truncated");
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }
  // Little-endian.
  std::uint64_t whole(std::uint64_t size) {
    const std::string_view bytes = take(size);
    std::uint64_t value = 0;
    for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte)
      value = value << 8 | static_cast<unsigned char>(*byte);
    return value;
  }
  std::optional<std::int64_t> signed_whole(std::uint64_t size) {
    const std::uint64_t value = whole(size);
    if (size == 0 || size > 8) return size == 0 ? std::optional(0) : std::nullopt;
    return static_cast<std::int64_t>(value << (64 - 8 * size)) >> (64 - 8 * size);
  }
  bool push(Value value) {
    stack_.push_back(document_.add(std::move(value)));
    return true;
  }
  Value* top() const {
    if (stack_.empty()) throw Error("the pickle is damaged");
    return stack_.back();
  }
  std::vector<const Value*> pop(std::size_t count) {
    if (count > stack_.size()) throw Error("the pickle is damaged");
    std::vector<const Value*> items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  std::vector<const Value*> pop_to_mark() {
    if (marks_.empty()) throw Error("the pickle is damaged");
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }
  bool extend(const std::vector<const Value*>& items) {
    items_ += items.size();
    if (items_ > 4 * kMaxValues) throw Error("it has more than the limit of 4,194,304 values");
    append(top()->items, items);
    return true;
  }

  // These three say whether the opcode was theirs.
  bool push_scalar(char opcode) {
    switch (opcode) {
      case 'N':
        return push({});
      case '\x88':
        return push({1});
      case '\x89':
        return push({0});
      case 'K':
        return push({whole(1)});
      case 'M':
        return push({whole(2)});
      case 'J':
        return push({signed_whole(4)});
      case '\x8a':
        return push({signed_whole(whole(1))});
      case 'G':  // a float, of which nothing is needed
        take(8);
        return push({});
      case '\x8c':
        return push({.text = std::string(take(whole(1)))});
      case 'X':
        return push({.text = std::string(take(whole(4)))});
      default:
        return false;
    }
  }
  bool build(char opcode) {
    switch (opcode) {
      case '(':
        marks_.push_back(stack_.size());
        return true;
      case ']':
      case '}':
      case ')':
        return push({});
      case '\x85':
      case '\x86':
      case '\x87':
        return push({.items = pop(static_cast<std::size_t>(opcode - '\x84'))});
      case 't':
        return push({.items = pop_to_mark()});
      case 'a':
        return extend(pop(1));
      case 's':
        return extend(pop(2));
      case 'e':
      case 'u':
        return extend(pop_to_mark());
      default:
        return false;
    }
  }
  bool remember(char opcode) {
    switch (opcode) {
      case '\x80':
      case '\x95':  // the protocol, and a frame's length
        take(opcode == '\x80' ? 1 : 8);
        return true;
      case 'q':
      case 'r':
      case '\x94': {
        const std::uint64_t key = opcode == '\x94' ? memo_.size() : whole(opcode == 'q' ? 1 : 4);
        memo_[key] = top();
        return true;
      }
      case 'h':
      case 'j': {
        const auto found = memo_.find(whole(opcode == 'h' ? 1 : 4));
        if (found == memo_.end()) throw Error("the pickle is damaged");
        stack_.push_back(found->second);
        return true;
      }
      default:
        return false;
    }
  }

  Document& document_;
  std::string_view rest_;
  std::vector<Value*> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::uint64_t, Value*> memo_;
  std::size_t items_ = 0;
};

Document::Document(const std::string& bytes) {
  if (bytes.starts_with('\x80')) {
    root_ = Unpickler(*this, bytes).run();
    return;
  }
  const auto convert = [&](const auto& self, simdjson::dom::element from) -> const Value* {
    Value* value = add();
    if (from.is_int64()) value->number = from.get_int64().value();
    if (from.is_bool()) value->number = from.get_bool().value();
    if (from.is_string()) value->text = from.get_string().value();
    if (from.is_array()) {
      for (const simdjson::dom::element item : from.get_array()) value->items.push_back(self(self, item));
    } else if (from.is_object()) {
      for (const auto [key, item] : from.get_object())
        value->items.insert(value->items.end(), {add({.text = std::string(key)}), self(self, item)});
    }
    return value;
  };
  simdjson::dom::parser parser;
  simdjson::dom::element whole;
  if (const auto error = parser.parse(bytes).get(whole))
    throw Error("not valid JSON: {}", simdjson::error_message(error));
  root_ = convert(convert, whole);
}

}  // namespace nccl_skew::flight_recorder
