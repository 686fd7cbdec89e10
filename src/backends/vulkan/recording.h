#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "backends/vulkan/schedule.h"

namespace ferrule::vulkan {

/// The buffers and the recorded commands for running a Schedule. It serves one run at a time.
class Recording {
 public:
  /// `schedule` must outlive the recording.
  explicit Recording(const Schedule& schedule);

  /// Allocates, and may throw, only in the first run that asks for StepContext::part_seconds.
  VkResult run(const StepContext& context);
  /// The first fault that the data caused in the last run, if any.
  Status fault() const noexcept;

 private:
  const Buffer& buffer(Region region) const noexcept;
  void make_descriptor_sets();
  /// With `queries`, each part runs alone between two timestamps.
  void record(Commands& commands, VkQueryPool queries) const;
  void record_copies(const Commands& commands, Region region) const;
  void record_launch(Commands& commands, size_t number) const;
  FaultRecord& record_of(const Fault& fault) const noexcept;
  void prepare_timing();
  VkResult read_timestamps(std::span<double> seconds);

  const Schedule& schedule_;
  const Device& device_;
  Buffer arena_;
  Buffer upload_;
  Buffer download_;
  Owned<VkDescriptorPool> descriptors_;
  /// One for each launch.
  std::vector<VkDescriptorSet> sets_;
  Commands commands_;

  Owned<VkQueryPool> queries_;
  std::unique_ptr<Commands> timed_commands_;
  std::vector<uint64_t> ticks_;
};

}  // namespace ferrule::vulkan
