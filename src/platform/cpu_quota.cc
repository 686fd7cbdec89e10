#include "platform/cpu_quota.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <string>

namespace ferrule::platform {
namespace {

constexpr int64_t kNoQuota = std::numeric_limits<int>::max();

/// Version 2 of control groups keeps a quota in one file, and version 1 in two. "max" and -1 mean
/// that there is none.
int64_t quota_of_group(const std::filesystem::path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : kNoQuota;
}

/// In a container, the root may already be the process's group, and the folders below it missing.
int64_t quota_down_to(std::filesystem::path folder, const std::filesystem::path& group) {
  int64_t quota = quota_of_group(folder);
  for (const std::filesystem::path& part : group.relative_path()) {
    quota = std::min(quota, quota_of_group(folder /= part));
  }
  return quota;
}

}  // namespace

std::optional<int> cpu_quota(const std::filesystem::path& membership,
                             const std::filesystem::path& mount) {
  int64_t quota = kNoQuota;
  // Each line is "NUMBER:CONTROLLERS:GROUP". Version 2 lists no controllers.
  std::ifstream lines(membership);
  std::string number;
  std::string controllers;
  std::string group;
  while (std::getline(lines, number, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, group)) {
    if (controllers.empty()) {
      quota = std::min(quota, quota_down_to(mount, group));
    } else if (("," + controllers + ",").find(",cpu,") != std::string::npos) {
      quota = std::min(quota, quota_down_to(mount / "cpu", group));
    }
  }
  if (quota == kNoQuota) return std::nullopt;
  return static_cast<int>(quota);
}

}  // namespace ferrule::platform
