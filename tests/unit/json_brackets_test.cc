#include "sources/pytorch/json_brackets.h"

#include <gtest/gtest.h>

#include <random>

namespace nccl_skew {
namespace {

std::string random_value(std::mt19937& random, int levels) {
  std::string text;
  if (levels == 0 || random() % 3 == 0) {
    const std::vector<std::string> parts{"\\\\", "\\\"", "\\n", "[", "]", "{", "}", "|", ",", "µ", "plain words"};
    for (auto count = random() % 40; count > 0; --count) text += parts[random() % parts.size()];
    return '"' + text + '"';
  }
  const bool array = random() % 2 == 0;
  for (auto count = random() % 4; count > 0; --count)
    text += (array ? "" : random_value(random, 0) + ": ") + random_value(random, levels - 1) + (count > 1 ? ", " : "");
  return array ? '[' + text + ']' : '{' + text + '}';
}

TEST(BracketCounter, FindsTheEndsWhereverTheTextIsCut) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::string text;
    std::vector<std::size_t> ends{0};
    for (int item = 0; item < 8; ++item) {
      text += (item > 0 ? "," : "") + random_value(random, 3);
      if (text.back() != '"') ends.push_back(text.size());
    }
    const std::size_t whole = text.size() + 1;
    text += "], \"more\": [{}]}";

    BracketCounter counter(2);
    for (std::size_t fed = 0; fed < whole;) {
      ASSERT_FALSE(counter.closed());
      const std::string_view piece = std::string_view(text).substr(fed, random() % (round % 2 == 0 ? 5 : 300));
      counter.advance(piece);
      fed += piece.size();
      ASSERT_EQ(counter.length(), std::min(fed, whole));
      ASSERT_EQ(counter.last_item_end(), std::upper_bound(ends.begin(), ends.end(), fed)[-1]);
    }
    EXPECT_TRUE(counter.closed());
  }
}

}  // namespace
}  // namespace nccl_skew
