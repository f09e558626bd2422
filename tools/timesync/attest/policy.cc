#include "policy.h"

#include <toml++/toml.h>

#include <algorithm>

#include "text/format.h"
#include "text/text_file.h"
#include "timesync/synce/synce.h"

namespace nccl_skew::timesync {

namespace {

// A clock's identity however it is punctuated, or the Ethernet address that it is made from.
std::string usual_spelling(std::string_view source) {
  std::string name = lower_case(trim_end(source, " "));
  name.erase(0, name.starts_with("0x") ? 2 : name.find_first_not_of(' '));
  std::string digits = name;
  std::erase_if(digits, [](char c) { return c == '.' || c == ':' || c == '-'; });
  const bool ip_address = std::ranges::count(name, '.') == 3 || contains(name, "::");
  if (ip_address || digits.find_first_not_of("0123456789abcdef") != std::string::npos) return name;
  if (digits.size() == 12) digits.insert(6, "fffe");
  return digits.size() == 16 ? digits.insert(10, ".").insert(6, ".") : name;
}

std::int64_t whole_number(const toml::node& value) {
  const auto number = value.value_exact<std::int64_t>();
  if (!number || *number < 0 || *number > 255) throw Error("it must be a whole number from 0 to 255, without quotes");
  return *number;
}

Nanos span_of(const toml::node& value) {
  const auto span = parse_span(lower_case(value.value_or("")));
  if (!span) throw Error(R"(it must be a time with its unit, in quotes, such as "50us")");
  return *span;
}

std::vector<std::string> sources_of(const toml::node& value) {
  std::vector<std::string> sources;
  const auto add = [&](const toml::node& one) {
    const std::string name = usual_spelling(one.value_or(""));
    if (name.empty() || name.find_first_of(" ,;") != std::string::npos)
      throw Error(R"(it must be a list such as ["020000.fffe.000001", "10.0.0.1"])");
    sources.push_back(name);
  };
  value.is_array() ? void(std::for_each(value.as_array()->begin(), value.as_array()->end(), add)) : add(value);
  if (sources.empty()) throw Error("an empty list would allow no source; leave it out to allow any");
  return sources;
}

std::string level_named(const toml::node& value) {
  const std::string name = lower_case(value.value_or(""));
  for (const QualityLevel& level : kQualityLevels) {
    if (name == lower_case(level.name) || name == "ql-" + lower_case(level.name)) return std::string(level.name);
  }
  throw Error(R"(it must be a quality level such as "PRC" or "SSU-A")");
}

void set(Policy& policy, const std::string& key, const toml::node& value) {
  if (key == "grandmasters") {
    policy.grandmasters = sources_of(value);
  } else if (key == "max_clock_class" || key == "max_steps_removed") {
    (key == "max_clock_class" ? policy.max_clock_class : policy.max_steps_removed) = whole_number(value);
  } else if (key == "max_path_delay" || key == "max_offset") {
    (key == "max_offset" ? policy.max_offset : policy.max_path_delay) = span_of(value);
  } else if (key == "authenticated") {
    if (!value.is_boolean()) throw Error("it must be true or false, without quotes");
    policy.authenticated = value.value_or(false);
  } else if (key == "min_quality_level") {
    policy.min_quality_level = level_named(value);
  } else {
    throw Error(
        "there is no such key; they are grandmasters, max_clock_class, max_steps_removed, max_path_delay, max_offset, "
        "authenticated and min_quality_level, with no [table] around them");
  }
}

}  // namespace

bool Policy::allows(std::string_view source) const {
  return grandmasters.empty() || source.empty() || contains(grandmasters, usual_spelling(source));
}

Policy read_policy(const std::string& path) {
  Policy policy{.given = !path.empty()};
  std::string place = path;
  try {
    const toml::table table = toml::parse(path.empty() ? "" : TextFile(path).read_all(1 << 20));
    std::vector<std::string> keys;
    for (const auto& [name, value] : table) {
      place = fmt::format("{}:{}: {}", path, name.source().begin.line, name.str());
      std::string key = lower_case(name.str());
      std::ranges::replace(key, '-', '_');
      if (contains(keys, key)) throw Error("it is there twice");
      set(policy, keys.emplace_back(key), value);
    }
  } catch (const toml::parse_error& error) {
    throw Error("{}:{}: this is not TOML: {}", path, error.source().begin.line, error.description());
  } catch (const Error& error) {
    throw Error("{}: {}", place, error.what());
  }
  return policy;
}

}  // namespace nccl_skew::timesync
