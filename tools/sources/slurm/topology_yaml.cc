#include <yaml.h>

#include <memory>

#include "switches.h"
#include "text/format.h"
#include "util/error.h"

namespace nccl_skew {

namespace {

class YamlParser {
 public:
  explicit YamlParser(const std::string& text) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text.data()), text.size());
  }
  YamlParser(const YamlParser&) = delete;
  YamlParser& operator=(const YamlParser&) = delete;
  ~YamlParser() { yaml_parser_delete(&parser_); }

  // libyaml takes quadratic time over deep nesting.
  void check_depth() {
    constexpr int kDeepest = 32;
    for (int depth = 0;;) {
      yaml_event_t event;
      check(yaml_parser_parse(&parser_, &event));
      const yaml_event_type_t type = event.type;
      yaml_event_delete(&event);
      if (type == YAML_STREAM_END_EVENT) return;
      depth += type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT ? 1 : 0;
      depth -= type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT ? 1 : 0;
      if (depth > kDeepest) throw Error("it is nested more than 32 deep");
    }
  }
  void load(yaml_document_t& document) { check(yaml_parser_load(&parser_, &document)); }

 private:
  void check(int status) const {
    if (status == 0)
      throw Error("line {}: this is not YAML: {}", parser_.problem_mark.line + 1,
                  parser_.problem != nullptr ? parser_.problem : "it is too large");
  }

  yaml_parser_t parser_{};
};

// One that is absent has no text, items or fields.
struct YamlNode {
  yaml_document_t* document;
  const yaml_node_t* node;

  bool is(yaml_node_type_t type) const { return node != nullptr && node->type == type; }
  std::string scalar() const {
    return is(YAML_SCALAR_NODE)
               ? std::string(reinterpret_cast<const char*>(node->data.scalar.value), node->data.scalar.length)
               : "";
  }
  std::vector<YamlNode> items() const {
    std::vector<YamlNode> found;
    for (const auto* item = is(YAML_SEQUENCE_NODE) ? node->data.sequence.items.start : nullptr;
         item != nullptr && item != node->data.sequence.items.top; ++item)
      found.push_back({document, yaml_document_get_node(document, *item)});
    return found;
  }
  YamlNode operator[](std::string_view name) const {
    constexpr int kMostFields = 64;
    const auto* pair = is(YAML_MAPPING_NODE) ? node->data.mapping.pairs.start : nullptr;
    for (int seen = 0; pair != nullptr && pair != node->data.mapping.pairs.top && seen < kMostFields; ++pair, ++seen) {
      const YamlNode key{document, yaml_document_get_node(document, pair->key)};
      if (key.is(YAML_SCALAR_NODE) && key.node->data.scalar.length == name.size() && lower_case(key.scalar()) == name)
        return {document, yaml_document_get_node(document, pair->value)};
    }
    return {document, nullptr};
  }
  // A host list may be written as a list of YAML's too.
  std::string hosts() const {
    std::string list = scalar();
    for (const YamlNode& item : items()) {
      list_item(list, item.scalar(), ",");
      if (list.size() > 16 << 20) throw Error("a list is longer than 16 MiB");
    }
    return list;
  }
};

}  // namespace

void read_topology_yaml(const std::string& text, Switches& switches) {
  YamlParser(text).check_depth();
  yaml_document_t document;
  YamlParser(text).load(document);
  const std::unique_ptr<yaml_document_t, void (*)(yaml_document_t*)> owner(&document, yaml_document_delete);
  const auto parts_of = [](const YamlNode& one) {
    return one["tree"].node != nullptr ? one["tree"]["switches"] : one["block"]["blocks"];
  };
  YamlNode chosen{&document, nullptr};
  for (const YamlNode& topology : YamlNode{&document, yaml_document_get_root_node(&document)}.items()) {
    const bool is_default = lower_case(topology["cluster_default"].scalar()) == "true";
    if (parts_of(topology).node == nullptr || (chosen.node != nullptr && !is_default)) continue;
    chosen = parts_of(topology);
    if (is_default) break;
  }
  for (const YamlNode& part : chosen.items()) {
    naming(fmt::format("line {}", part.node->start_mark.line + 1), [&] {
      const std::string name = part["switch"].scalar() + part["block"].scalar();
      if (name.empty()) throw Error("this has no `switch` or `block`");
      switches.add(name, part["nodes"].hosts(), part["children"].hosts());
    });
  }
}

}  // namespace nccl_skew
