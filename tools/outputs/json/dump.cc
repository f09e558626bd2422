
#include "json.h"
#include "text/format.h"
#include "text/json_writer.h"

namespace nccl_skew {
namespace {

struct FieldPrinter {
  JsonWriter& json;

  void operator()(std::string_view name, const auto& value) { json.field(name, value); }
  // Ids go as text, since many JSON readers would round them.
  void operator()(std::string_view name, const std::uint64_t& value) {
    name == "id" ? json.field(name, format_id(value)) : json.field(name, value);
  }
  template <class Item>
  void operator()(std::string_view name, const std::vector<Item>& items) {
    json.objects(name, items, [&](const Item& item) { for_each_named_field(*this, item); });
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
          json.field("stream", format_id(stream));
          for_each_named_field(printer, value);
        });
      },
      record);
  out << '\n';
}

}  // namespace nccl_skew
