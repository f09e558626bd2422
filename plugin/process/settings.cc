#include "process/settings.h"

#include <strings.h>

#include "nccl_skew/file.h"

namespace nccl_skew::plugin {

int choose_index(const char* name, std::initializer_list<const char*> choices, int fallback,
                 std::vector<std::string>& problems) {
  const std::string text = environment(name);
  if (text.empty()) return fallback;
  std::string allowed;
  for (const char* const& choice : choices) {
    if (strcasecmp(choice, text.c_str()) == 0) return static_cast<int>(&choice - choices.begin());
    allowed += (allowed.empty() ? "" : ", ") + std::string(choice);
  }
  problems.push_back(std::string(name) + "=" + text.substr(0, 80) + " is not one of " + allowed + "; using " +
                     choices.begin()[fallback]);
  return fallback;
}

Settings read_settings() {
  Settings settings;
  settings.directory = environment("NCCL_SKEW_DIR");
  settings.chain = environment("NCCL_SKEW_CHAIN");
  choose("NCCL_SKEW_ENABLE", {"0", "1"}, settings.enabled, settings.problems);
  choose("NCCL_SKEW_LEVEL", {"kernel", "sampled", "all"}, settings.level, settings.problems);
  choose("NCCL_SKEW_THREADS", {"0", "1"}, settings.threads, settings.problems);
  return settings;
}

}  // namespace nccl_skew::plugin
