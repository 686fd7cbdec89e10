#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ferrule/diff.h"
#include "support/fake_gpu.h"
#include "support/refusal.h"

namespace ferrule::testing {
namespace {

using ::testing::HasSubstr;

Model int8_resnet() {
  return Model::load(FERRULE_SOURCE_DIR "/examples/fashion_mnist/resnet_int8.tflite");
}

TEST(JoinedStep, EachPartIsTestedAndSoIsWhatRanOnTheCpu) {
  const DiffReport report = diff(compile_on_fake_gpu(int8_resnet(), {{"ADD"}, {1e-9, 0}}));
  EXPECT_TRUE(report.ok) << report.verdict;
  for (const OperatorDiff& op : report.ops) EXPECT_EQ(op.status, DiffStatus::ok) << op.index;
  EXPECT_THAT(report.ops[3].note, HasSubstr("on cpu: it is refused"));
  EXPECT_THAT(report.verdict, HasSubstr("Ran on cpu instead: 3 operators (3, 7, 11)"));
}

TEST(JoinedStep, AFaultOfTheSubmitAloneIsTracedToItsOperator) {
  for (const int op : {0, 5, 6, 14}) {
    const DiffReport report = diff(compile_on_fake_gpu(int8_resnet(), {.wrong_when_joined = op}));
    EXPECT_EQ(report.cause, DiffCause::memory) << report.verdict;
    EXPECT_EQ(report.first_bad_op, op);
    EXPECT_THAT(report.verdict, HasSubstr("single submit"));
  }
}

TEST(JoinedStep, ALostDeviceIsAnErrorAndNoFinding) {
  EXPECT_REFUSED(diff(compile_on_fake_gpu(int8_resnet(), {.is_lost = true})),
                 "the device was lost");
}

}  // namespace
}  // namespace ferrule::testing
