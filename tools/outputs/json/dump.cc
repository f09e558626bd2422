#include <fmt/core.h>

#include "json.h"
#include "text/json_writer.h"

namespace nccl_skew {
namespace {

struct FieldPrinter {
  JsonWriter& json;

  template <class T>
  void operator()(const char* name, const T& value) {
    if constexpr (std::is_enum_v<T>) {
      json.field(name, name_of(value));
    } else {
      json.field(name, value);
    }
  }
  // Ids go as text, since many JSON readers would round them.
  void operator()(const char* name, const std::uint64_t& value) {
    std::string_view(name) == "id" ? json.field(name, fmt::format("{:016x}", value)) : json.field(name, value);
  }
  template <class Clock>
  void operator()(const char* name, const Time<Clock>& time) {
    json.field(name, time ? std::optional(time.ns) : std::nullopt);
  }
  template <class Item>
  void operator()(const char* name, const std::vector<Item>& items) {
    json.objects(name, items, [&](const Item& item) { Item::fields(item, *this); });
  }
};

}  // namespace

void write_record(std::ostream& out, std::uint64_t stream, const trace::Record& record) {
  JsonWriter json(out);
  FieldPrinter printer{json};
  std::visit(
      [&]<class Type>(const Type& value) {
        json.object([&] {
          json.field("kind", Type::kType.name);
          json.field("stream", fmt::format("{:016x}", stream));
          Type::fields(value, printer);
        });
      },
      record);
  out << '\n';
}

}  // namespace nccl_skew
