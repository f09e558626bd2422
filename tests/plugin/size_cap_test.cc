#include <random>

#include "fake_nccl.h"

namespace nccl_skew::fake {
namespace {

std::uintmax_t bytes_in(const std::filesystem::path& folder, bool& first_is_there) {
  std::uintmax_t bytes = 0;
  first_is_there = false;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    std::error_code deleted;
    const std::uintmax_t size = entry.file_size(deleted);
    if (deleted || entry.path().extension() != ".skew") continue;
    bytes += size;
    first_is_there = first_is_there || entry.path().stem().extension().string().size() == 17;  // the stream's id
  }
  return bytes;
}

TEST(SizeCap, OldPartsGoAndEachFileNamesItsProcess) {
  const Outcome outcome = in_a_process([] {
    setenv("NCCL_SKEW_MAX_SIZE", "1M", 1);
    Nccl nccl(5);
    void* context = nccl.init();
    std::mt19937 noise(1);
    bool first_is_there = false;
    for (std::uint64_t sequence = 0, bytes = 0; bytes < 500'000 || first_is_there;) {
      for (int i = 0; i < 200; ++i, ++sequence) {
        void* coll = nccl.enqueue(context, sequence, 16);
        for (std::uint8_t channel = 0; channel < 16; ++channel)
          nccl.run_channel(context, coll, channel, (sequence << 34) + noise() + 1, ((sequence + 1) << 34) - noise());
      }
      usleep(20'000);
      bytes = bytes_in(environment("NCCL_SKEW_DIR"), first_is_there);
      if (bytes > 1 << 20) std::exit(1);
    }
    nccl.finalize(context);
  });
  EXPECT_EQ(outcome.status, 0);
  EXPECT_GE(outcome.files, 5);
  EXPECT_EQ(std::ssize(outcome.all<trace::Communicator>()), outcome.files);
}

TEST(SizeCap, ABadValueIsNamedAndAHostWithoutSensorsIsNoTrouble) {
  const Outcome outcome = in_a_process([] {
    setenv("NCCL_SKEW_MAX_SIZE", "plenty", 1);
    Nccl nccl(5);
    void* context = nccl.init();
    await_trace([](const Outcome& so_far) { return so_far.all<trace::Heartbeat>().size() > 4; });
    nccl.finalize(context);
  });
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(outcome.says("NCCL_SKEW_MAX_SIZE=plenty is not 0, or a size"));
  EXPECT_EQ(outcome.warnings(), 1);
  EXPECT_TRUE(outcome.all<trace::GpuState>().empty());
}

}  // namespace
}  // namespace nccl_skew::fake
