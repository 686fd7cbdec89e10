#include "platform/processor.h"

#include <algorithm>
#include <fstream>
#include <functional>
#include <optional>
#include <string>

#include "platform/cpu_quota.h"

namespace ferrule::platform {

int available_processors() {
  static const std::optional<int> quota = cpu_quota();
  int count = Affinity::of_this_thread().count();
  if (count == 0) count = static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(count, quota.value_or(count)));
}

int default_thread_count() {
  const Affinity allowed = Affinity::of_this_thread();
  const int little = allowed.count_little_cores();
  const int available = available_processors();
  return little == 0 ? available : std::min(available, allowed.count() - little);
}

std::vector<int> Affinity::capacities(const std::filesystem::path& folder) const {
  std::vector<int> capacities;
  for (const int processor : processors_) {
    std::ifstream file(folder / ("cpu" + std::to_string(processor)) / "cpu_capacity");
    if (!(file >> capacities.emplace_back())) return {};
  }
  return capacities;
}

Affinity Affinity::fastest(int count, const std::filesystem::path& folder) const {
  if (count >= this->count()) return *this;
  const std::vector<int> speeds = capacities(folder);
  if (speeds.empty()) return *this;
  std::vector<int> ranked = speeds;
  std::ranges::sort(ranked, std::greater());
  std::vector<int> chosen;
  for (size_t i = 0; i < processors_.size(); ++i) {
    if (speeds[i] >= kSameKind * ranked[static_cast<size_t>(count) - 1])
      chosen.push_back(processors_[i]);
  }
  return Affinity(std::move(chosen));
}

int Affinity::count_little_cores(const std::filesystem::path& folder) const {
  const std::vector<int> speeds = capacities(folder);
  if (speeds.empty()) return 0;
  const auto [slowest, fastest] = std::ranges::minmax(speeds);
  const double limit = std::min(slowest / kSameKind, fastest * kLittle);
  return static_cast<int>(std::ranges::count_if(speeds, [&](int speed) { return speed < limit; }));
}

}  // namespace ferrule::platform
