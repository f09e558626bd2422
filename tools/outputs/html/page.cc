#include "page.h"

#include "outputs/words/words.h"

namespace nccl_skew::html {
namespace {

constexpr std::size_t kLongestName = 100;
constexpr std::size_t kLongestSentence = 2000;

std::string escaped(std::string_view text) {
  std::string out;
  for (const char c : text) out += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  return out;
}

}  // namespace

void write_page(std::ostream& out, const Page& page) {
  out << "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
         "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; script-src 'unsafe-inline'; "
         "style-src 'unsafe-inline'; img-src data:\">\n"
         "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
         "<link rel=\"icon\" href=\"data:,\">\n<title>"
      << escaped(clipped(page.title, kLongestName)) << "</title>\n<style>\n"
      << asset("page.css") << "</style>\n</head>\n<body>\n<noscript><pre>" << escaped(page.plain)
      << "</pre></noscript>\n<script id=\"data\" type=\"application/json\">";
  JsonWriter json(out);
  json.object([&] { page.members(json); });
  out << "</script>\n<script>\n\"use strict\";\n" << asset("page.js") << asset("chart.js");
  for (const std::string_view script : page.scripts) out << asset(script);
  out << "</script>\n</body>\n</html>\n";
}

void write_name(JsonWriter& json, std::string_view key, std::string_view name) {
  json.field(key, clipped(name, kLongestName));
}

void write_sentence(JsonWriter& json, std::string_view key, std::string_view sentence) {
  json.field(key, clipped(sentence, kLongestSentence));
}

void write_sentences(JsonWriter& json, std::string_view key, const std::vector<std::string>& sentences) {
  constexpr std::size_t kMost = 50;
  json.key(key).array([&] {
    for (const std::string& sentence : at_most(sentences, kMost)) json.value(clipped(sentence, kLongestSentence));
    if (sentences.size() > kMost) json.value("and " + std::to_string(sentences.size() - kMost) + " more");
  });
}

}  // namespace nccl_skew::html
