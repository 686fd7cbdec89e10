#include "platform/cpu_quota.h"

#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <string>

#include "platform/file.h"

namespace ferrule::platform {
namespace {

std::optional<int> quota_with(const std::string& membership,
                              const std::map<std::string, std::string>& files) {
  const TemporaryFolder folder;
  std::ofstream(folder / "cgroup") << membership;
  for (const auto& [name, content] : files) {
    const std::filesystem::path path = folder / "mount" / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << content << '\n';
  }
  return cpu_quota(folder / "cgroup", folder / "mount");
}

TEST(CpuQuota, IsTheTightestFromTheOwnGroupUpward) {
  const std::string service = "0::/system.slice/app.service\n";
  EXPECT_EQ(quota_with(service, {{"system.slice/cpu.max", "max 100000"},
                                 {"system.slice/app.service/cpu.max", "150000 100000"},
                                 {"system.slice/other.service/cpu.max", "10000 100000"}}),
            2);
  EXPECT_EQ(quota_with(service, {{"system.slice/cpu.max", "300000 100000"},
                                 {"system.slice/app.service/cpu.max", "800000 100000"}}),
            3);
  EXPECT_EQ(quota_with(service, {{"system.slice/cpu.max", "max 100000"}}), std::nullopt);
}

TEST(CpuQuota, IsFoundInVersion1AndInAContainer) {
  const std::string groups = "5:cpuset:/tight\n4:cpu,cpuacct:/docker/a1\n0::/\n";
  EXPECT_EQ(quota_with(groups, {{"cpu/cpu.cfs_quota_us", "-1"},
                                {"cpu/cpu.cfs_period_us", "100000"},
                                {"cpu/tight/cpu.cfs_quota_us", "100000"},
                                {"cpu/tight/cpu.cfs_period_us", "100000"},
                                {"cpu/docker/a1/cpu.cfs_quota_us", "400000"},
                                {"cpu/docker/a1/cpu.cfs_period_us", "100000"}}),
            4);
  EXPECT_EQ(
      quota_with(groups, {{"cpu/cpu.cfs_quota_us", "50000"}, {"cpu/cpu.cfs_period_us", "100000"}}),
      1);
  EXPECT_EQ(quota_with("0::/\n", {{"cpu.max", "200000 100000"}}), 2);
}

}  // namespace
}  // namespace ferrule::platform
