#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "sim/scratch.h"
#include "sim/simulate.h"

namespace {

std::map<std::string, std::string> files_in(const std::filesystem::path& folder) {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    files[entry.path().filename()] = (std::ostringstream() << std::ifstream(entry.path()).rdbuf()).str();
  return files;
}

TEST(Simulator, WritesTheSameTracesByWayOfTheDisk) {
  const sim::Plan plan{
      .tensor = 2, .data = 4, .pipeline = 2, .experts = true, .broadcasts = true, .stamped_channels = 16};
  const sim::Scratch direct;
  const sim::Scratch spooled;
  sim::simulate(plan, direct.path());
  sim::simulate_large(plan, spooled.path());
  EXPECT_EQ(files_in(direct.path()).size(), 16);
  EXPECT_TRUE(files_in(direct.path()) == files_in(spooled.path()));
}

}  // namespace
