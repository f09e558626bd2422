#include "record/settings.h"

#include <strings.h>

#include <initializer_list>

#include "nccl_skew/file.h"

namespace nccl_skew::plugin {
namespace {

// `choices` are in the order of the value's enumerators.
template <class Value>
void choose(const char* name, std::initializer_list<const char*> choices, Value& value, Settings& settings) {
  const std::string text = environment(name);
  if (text.empty()) return;
  std::string allowed;
  for (const char* const& choice : choices) {
    if (strcasecmp(choice, text.c_str()) == 0) {
      value = static_cast<Value>(&choice - choices.begin());
      return;
    }
    allowed += (allowed.empty() ? "" : ", ") + std::string(choice);
  }
  settings.problems.push_back(std::string(name) + "=" + text.substr(0, 80) + " is not one of " + allowed + "; using " +
                              choices.begin()[static_cast<int>(value)]);
}

}  // namespace

Settings read_settings() {
  Settings settings;
  settings.directory = environment("NCCL_SKEW_DIR");
  choose("NCCL_SKEW_ENABLE", {"0", "1"}, settings.enabled, settings);
  choose("NCCL_SKEW_LEVEL", {"kernel", "sampled", "all"}, settings.level, settings);
  return settings;
}

}  // namespace nccl_skew::plugin
