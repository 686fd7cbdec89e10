#include "platform/processor.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <fstream>
#include <numeric>
#include <thread>

#include "platform/file.h"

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

/// A processor whose cores have these capacities.
class Cores {
 public:
  explicit Cores(const std::vector<int>& capacities) : numbers_(capacities.size()) {
    std::iota(numbers_.begin(), numbers_.end(), 0);
    for (size_t i = 0; i < capacities.size(); ++i) {
      const std::filesystem::path core = folder_ / "cores" / ("cpu" + std::to_string(i));
      std::filesystem::create_directories(core);
      if (capacities[i] > 0) std::ofstream(core / "cpu_capacity") << capacities[i] << '\n';
    }
  }

  Affinity fastest(int count) const { return Affinity(numbers_).fastest(count, folder_ / "cores"); }
  int little() const { return Affinity(numbers_).count_little_cores(folder_ / "cores"); }

 private:
  TemporaryFolder folder_;
  std::vector<int> numbers_;
};

TEST(Affinity, PrefersTheFastestKindsOfCoreThatAreEnough) {
  const Cores three_kinds({325, 325, 325, 325, 760, 760, 790, 1024});
  EXPECT_EQ(three_kinds.fastest(1), Affinity(std::vector{7}));
  EXPECT_EQ(three_kinds.fastest(2), Affinity(std::vector{4, 5, 6, 7}));
  EXPECT_EQ(three_kinds.fastest(5).count(), 8);
  EXPECT_EQ(Cores({1024, 0, 400}).fastest(1).count(), 3);
}

TEST(Affinity, CountsOnlyMuchSlowerCoresAsLittle) {
  EXPECT_EQ(Cores({414, 414, 414, 414, 1024, 1024, 1005, 1005}).little(), 4);
  EXPECT_EQ(Cores({325, 325, 600, 600, 1024}).little(), 2);
  EXPECT_EQ(Cores({800, 800, 1024, 1024}).little(), 0);
  EXPECT_EQ(Cores({1024, 1024}).little(), 0);
  EXPECT_EQ(Cores({0, 0}).little(), 0);
}

}  // namespace
}  // namespace ferrule::platform
