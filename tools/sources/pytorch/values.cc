#include "values.h"

#include <charconv>
#include <cmath>

#include "text/format.h"

namespace nccl_skew::pytorch {
namespace {

namespace json = simdjson::ondemand;

std::string_view trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n\"");
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(" \t\r\n\"") - first + 1);
}

}  // namespace

// Exact, since a double would lose the nanoseconds of a Unix time. Some writers quote their numbers.
std::optional<std::int64_t> scaled_number(std::string_view token, std::int64_t scale) {
  const std::string_view text = trimmed(token);
  const char* const begin = text.data();
  const char* const end = begin + text.size();
  constexpr std::int64_t kLimit = std::int64_t{1} << 62;

  // As PyTorch writes them: no sign, no exponent, and no more decimals than count.
  std::int64_t plain = 0;
  if (auto [at, error] = std::from_chars(begin, end, plain);
      error == std::errc() && text.front() != '-' && plain < kLimit / scale) {
    plain *= scale;
    if (at != end && *at == '.') {
      std::int64_t place = scale / 10;
      for (++at; at != end && *at >= '0' && *at <= '9' && place > 0; ++at, place /= 10) plain += (*at - '0') * place;
    }
    if (at == end) return plain;
  }

  long double number = 0;
  const auto [at, error] = std::from_chars(begin, end, number);
  number *= static_cast<long double>(scale);
  if (error != std::errc() || at != end || !(std::abs(number) < static_cast<long double>(kLimit))) return std::nullopt;
  return std::llround(number);
}
std::optional<std::int64_t> integer(Json value) { return scaled_number(value.raw_json_token(), 1); }

std::string_view text_of(Json value) {
  std::string_view text;
  if (value.type() == json::json_type::number) return trimmed(value.raw_json_token());
  return value.get_string().get(text) == simdjson::SUCCESS ? text : "";
}

// "[0, 4, 8]" as text or as an array.
std::vector<std::int64_t> rank_list(Json value) {
  if (value.type() != json::json_type::array) return ranks_in_text(text_of(value));
  std::vector<std::int64_t> ranks;
  for (Json item : value.get_array()) ranks.push_back(integer(item).value_or(-1));
  return ranks;
}

std::vector<std::int64_t> ranks_in_text(std::string_view text) {
  std::vector<std::int64_t> ranks;
  if (contains(text, "...")) return ranks;
  for (std::size_t at = text.find_first_of("0123456789"); at != std::string_view::npos;
       at = text.find_first_of("0123456789", at)) {
    at = static_cast<std::size_t>(
        std::from_chars(text.data() + at, text.data() + text.size(), ranks.emplace_back(-1)).ptr - text.data());
  }
  return ranks;
}

// PyTorch's many spellings: allreduce, _allgather_base, nccl:all_to_all, reduce_scatter_tensor_coalesced.
Function function_of_call(std::string_view spelled) {
  std::string name = lower_case(spelled);
  std::erase(name, '_');
  for (const auto& [word, function] :
       std::initializer_list<std::pair<const char*, Function>>{{"allreduce", Function::kAllReduce},
                                                               {"barrier", Function::kAllReduce},
                                                               {"allgather", Function::kAllGather},
                                                               {"reducescatter", Function::kReduceScatter},
                                                               {"alltoall", Function::kAllToAll},
                                                               {"broadcast", Function::kBroadcast},
                                                               {"reduce", Function::kReduce},
                                                               {"gather", Function::kGather},
                                                               {"scatter", Function::kScatter},
                                                               {"send", Function::kSend},
                                                               {"recv", Function::kRecv}}) {
    if (contains(name, word)) return function;
  }
  return Function::kUnknown;
}

std::uint64_t width_of(std::string_view type) {
  if (type == "Double" || type == "Long") return 8;
  if (type == "Float" || type == "Int") return 4;
  return type == "Half" || type == "BFloat16" || type == "Short" ? 2 : 1;
}

}  // namespace nccl_skew::pytorch
