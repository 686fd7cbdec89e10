// The Kernel objects through which the runtime runs work on the GPU.
#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "backends/backend.h"
#include "backends/vulkan/recording.h"
#include "backends/vulkan/schedule.h"

namespace ferrule::vulkan {

/// The kernel of one step. Normally the step runs as a part of a BatchKernel. When it is run alone
/// it allocates everything afresh and keeps nothing, since otherwise a model's steps would hold all
/// its tensors on the device at once.
class PartKernel final : public Kernel {
 public:
  PartKernel(std::shared_ptr<Pipelines> pipelines, std::shared_ptr<const Work> work)
      : pipelines_(std::move(pipelines)), work_(std::move(work)) {}

  const std::shared_ptr<const Work>& work() const noexcept { return work_; }
  Status run(const StepContext& context) const noexcept override;

 private:
  std::shared_ptr<Pipelines> pipelines_;
  std::shared_ptr<const Work> work_;
};

/// Runs a Batch. It keeps a pool of Recordings, one for each concurrent run.
class BatchKernel final : public Kernel {
 public:
  BatchKernel(std::shared_ptr<Pipelines> pipelines, Batch batch)
      : schedule_(std::move(pipelines), std::move(batch)) {}

  /// Makes the first recording now, which a run would otherwise do.
  void record() { idle_.push_back(std::make_unique<Recording>(schedule_)); }
  size_t device_bytes() const noexcept override;
  const Schedule& schedule() const noexcept { return schedule_; }
  Status run(const StepContext& context) const noexcept override;

 private:
  std::unique_ptr<Recording> borrow() const;

  Schedule schedule_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Recording>> idle_;
};

}  // namespace ferrule::vulkan
