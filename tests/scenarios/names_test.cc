// Groups' roles, from traffic alone.
#include "scenarios/scenario.h"

namespace nccl_skew::scenario {

namespace {

using sim::Shape;

// Of one rank's groups.
std::set<std::string> labels_of(const Report& report, Index rank) {
  std::set<std::string> labels;
  for (const Communicator& group : report.job.communicators) {
    if (std::ranges::count(group.members, rank) > 0 && !group.label.empty()) labels.insert(group.label);
  }
  return labels;
}

class Roles : public testing::TestWithParam<bool> {
 protected:
  static std::set<std::string> of_rank_13(Shape shape, int tensor, int data, int pipeline = 1, int gpus = 4) {
    sim::Plan plan{.shape = shape,
                   .tensor = tensor,
                   .data = data,
                   .pipeline = pipeline,
                   .gpus_per_host = gpus,
                   .microbatches = 4,
                   .piece = 4 * kMs};
    plan.model.streams = GetParam();
    plan.graphs = shape == Shape::kServing;
    return labels_of(report_on(plan), 13);
  }
};
INSTANTIATE_TEST_SUITE_P(WithAndWithoutStreams, Roles, testing::Bool());

TEST_P(Roles, AreInferredForEachShape) {
  using Labels = std::set<std::string>;
  EXPECT_EQ(of_rank_13(Shape::kDdp, 1, 16), Labels{"data-parallel group"});
  EXPECT_EQ(of_rank_13(Shape::kFsdp, 1, 16), Labels{"data-parallel group"});
  EXPECT_EQ(of_rank_13(Shape::kFsdp, 1, 16, 1, 16), Labels{"data-parallel group"});
  EXPECT_EQ(of_rank_13(Shape::kHsdp, 4, 4), (Labels{"data-parallel group 2", "data-parallel group 7"}));
  EXPECT_EQ(of_rank_13(Shape::kPipeline, 4, 2, 2),
            (Labels{"data-parallel group 5", "pipeline-parallel group 5", "tensor-parallel group 3"}));
  EXPECT_EQ(of_rank_13(Shape::kExperts, 8, 2), (Labels{"data-parallel group", "expert-parallel group 1"}));
  EXPECT_EQ(of_rank_13(Shape::kServing, 16, 1, 1, 16), Labels{"tensor-parallel group"});
}

TEST(Places, AOneOffStallHasItsGroupAndStep) {
  const Report report = report_on(
      {.shape = Shape::kDdp,
       .data = 16,
       .gpus_per_host = 4,
       .steps = 40,
       .piece = 4 * kMs,
       .faults = {{.type = kLoaderStall, .size = 90 * kMs, .ranks = {6}, .first_step = 21, .last_step = 21}}});
  ASSERT_EQ(verdict(report), "arrival_jitter device 6 host");
  EXPECT_EQ(report.findings[0].context.at(0), "It was in data-parallel group, step 21.");
  EXPECT_EQ(report.findings[0].host_cause, HostCause::kUnknown);
}

}  // namespace

}  // namespace nccl_skew::scenario
