#include "process/settings.h"

#include <strings.h>

#include "nccl_skew/file.h"
#include "nccl_skew/number.h"

namespace nccl_skew::plugin {
namespace {

// Not std::from_chars, whose form for a double needs the maths library, nor strtod, which follows the job's locale.
double take_decimal(std::string_view& text) {
  double value = take_number<std::uint32_t>(text).value_or(0);
  if (!text.starts_with('.')) return value;
  text.remove_prefix(1);
  for (double place = 0.1; !text.empty() && text[0] >= '0' && text[0] <= '9'; place /= 10, text.remove_prefix(1))
    value += place * (text[0] - '0');
  return value;
}

// A bare number might be a share or a percentage.
void read_budget(Settings& settings) {
  if (settings.level == Level::kAll) settings.budget = 0;
  const std::string text = environment("NCCL_SKEW_BUDGET");
  std::string_view rest = text;
  const double percent = take_decimal(rest);
  if (strcasecmp(text.c_str(), "off") == 0) {
    settings.budget = 0;
  } else if (percent > 0 && percent <= 100 && (rest == "%" || rest == " %")) {
    settings.budget = percent / 100;
  } else if (!text.empty()) {
    settings.problems.push_back("NCCL_SKEW_BUDGET=" + text.substr(0, 80) +
                                " is neither off nor a percentage above 0, such as 0.5%; using " +
                                (settings.budget > 0 ? "0.1%" : "off"));
  }
  // These two need every operation's stamps.
  if (!settings.chain.empty() || environment("NCCL_SKEW_CUPTI") == "1") settings.budget = 0;
}

}  // namespace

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
  read_budget(settings);
  return settings;
}

}  // namespace nccl_skew::plugin
