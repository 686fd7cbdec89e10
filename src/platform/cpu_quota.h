// The share of the processors that Linux's control groups allow a container or a service.
#pragma once

#include <filesystem>
#include <optional>

namespace ferrule::platform {

/// The tightest quota from the process's own group up to the root, in whole processors rounded up.
/// `membership` lists the process's groups, and `mount` is where their folders are.
std::optional<int> cpu_quota(const std::filesystem::path& membership = "/proc/self/cgroup",
                             const std::filesystem::path& mount = "/sys/fs/cgroup");

}  // namespace ferrule::platform
