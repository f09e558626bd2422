// The frame of a page: its style, its data as JSON, and the scripts that draw it.
#pragma once

#include <functional>
#include <ostream>
#include <string_view>
#include <vector>

#include "text/json_writer.h"

namespace nccl_skew::html {

struct Page {
  std::string_view title;
  std::string_view plain;                 // shown where scripts are off
  std::vector<std::string_view> scripts;  // of assets/, after the shared ones
  std::function<void(JsonWriter&)> members;
};

// Users' text reaches the document only as escaped text here, and as text nodes in the scripts.
void write_page(std::ostream& out, const Page& page);

// A file of assets/.
std::string_view asset(std::string_view name);

// These write text that is printable and of bounded length.
void write_name(JsonWriter& json, std::string_view key, std::string_view name);
void write_sentence(JsonWriter& json, std::string_view key, std::string_view sentence);
void write_sentences(JsonWriter& json, std::string_view key, const std::vector<std::string>& sentences);

}  // namespace nccl_skew::html
