#include "json_writer.h"

#include <fmt/format.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/prettywriter.h>

#include <cmath>

namespace nccl_skew {

namespace {

// RapidJSON's own escaping leaves in what a web page or a terminal would obey.
std::string inert_string(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    rapidjson::MemoryStream rest(text.data(), text.size());
    unsigned code = 0;
    const bool valid = rapidjson::UTF8<>::Decode(rest, &code);
    if (!valid || code < ' ' || code == '<' || code == '>' || code == '&' || (code >= 0x7f && code < 0xa0)) {
      quoted += fmt::format("\\u{:04x}", valid ? code : 0xfffd);
    } else {
      quoted.append(code == '"' || code == '\\' ? "\\" : "").append(text.substr(0, rest.Tell()));
    }
    text.remove_prefix(valid ? rest.Tell() : 1);
  }
  return quoted + '"';
}

// RapidJSON's own wrapper flushes after each record, which is slow.
struct Stream {
  using Ch = char;
  std::ostream& out;

  void Put(char c) { out.put(c); }
  void Flush() {}
};

}  // namespace

struct JsonWriter::Writers {
  Writers(std::ostream& out, int lines_depth) : stream{out}, open_depth(lines_depth) { open.SetIndent(' ', 2); }
  void write(const auto& token) { depth <= open_depth ? token(open) : token(compact); }

  Stream stream;
  rapidjson::PrettyWriter<Stream> open{stream};
  rapidjson::Writer<Stream> compact{stream};
  int open_depth;
  int depth = 0;
};

JsonWriter::JsonWriter(std::ostream& out, int open_depth) : writers_(std::make_unique<Writers>(out, open_depth)) {}
JsonWriter::~JsonWriter() = default;

JsonWriter& JsonWriter::key(std::string_view name) {
  text(name);
  return *this;
}

void JsonWriter::begin(bool is_object) {
  if (writers_->depth == writers_->open_depth) {
    literal("");  // the place of what the compact writer adds
    writers_->compact.Reset(writers_->stream);
  }
  ++writers_->depth;
  writers_->write([&](auto& writer) { return is_object ? writer.StartObject() : writer.StartArray(); });
}

void JsonWriter::end(bool is_object) {
  writers_->write([&](auto& writer) { return is_object ? writer.EndObject() : writer.EndArray(); });
  --writers_->depth;
}

void JsonWriter::literal(std::string_view word) {
  writers_->write([&](auto& writer) { return writer.RawValue(word.data(), word.size(), rapidjson::kStringType); });
}

void JsonWriter::integer(Total number) { literal(fmt::format("{}", number)); }
void JsonWriter::real(double number) { literal(std::isfinite(number) ? fmt::format("{:.9g}", number) : "null"); }

void JsonWriter::text(std::string_view item) { literal(inert_string(item)); }

void write_document(std::ostream& out, int open_depth, const std::function<void(JsonWriter&)>& members) {
  JsonWriter json(out, open_depth);
  json.object([&] {
    json.field("schema_version", 1);
    members(json);
  });
  out << '\n';
}

}  // namespace nccl_skew
