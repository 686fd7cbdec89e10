#include "platform/processor.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <thread>

namespace ferrule::platform {
namespace {

TEST(AvailableProcessors, FollowsTheAffinityMask) {
  int counted = 0;
  std::thread([&] {
    cpu_set_t only_this;
    CPU_ZERO(&only_this);
    CPU_SET(sched_getcpu(), &only_this);
    if (sched_setaffinity(0, sizeof(only_this), &only_this) == 0) counted = available_processors();
  }).join();
  EXPECT_EQ(counted, 1);
}

}  // namespace
}  // namespace ferrule::platform
