#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "backends/vulkan/device/buffer.h"
#include "backends/vulkan/device/pipelines.h"
#include "backends/vulkan/layout.h"
#include "backends/vulkan/work.h"

namespace ferrule::vulkan {

/// A range of a constant buffer, or else a place among a run's own buffers.
struct Binding {
  VkBuffer constants = VK_NULL_HANDLE;
  Place place;
};

/// A Dispatch with its pipeline compiled and its operands placed.
struct Launch {
  VkPipeline pipeline = VK_NULL_HANDLE;
  /// The tensors, then the parameters.
  std::array<Binding, kTensorBindings + 1> bindings;
  int64_t groups = 0;
  /// In multiply-accumulates, as Tuning::submit_work.
  int64_t work_per_group = 0;
  /// Whether a barrier must come first, because a launch since the last barrier may still be using
  /// memory that this one touches.
  bool waits = false;
};

/// A batch with its pipelines, places and barriers: all that its runs have in common.
struct Schedule {
  Schedule(std::shared_ptr<Pipelines> shared, Batch given);

  /// Declared first, so that the device outlives the other members.
  std::shared_ptr<Pipelines> pipelines;
  Batch batch;
  Layout layout;
  std::unique_ptr<Buffer> parameters;
  std::vector<Launch> launches;
};

}  // namespace ferrule::vulkan
