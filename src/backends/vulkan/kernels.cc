#include "backends/vulkan/kernels.h"

#include <exception>
#include <numeric>

namespace ferrule::vulkan {
namespace {

Status failure(VkResult result) { return {describe(result), result, ErrorCode::device}; }

Status run_recording(Recording& recording, const StepContext& context) {
  const VkResult result = recording.run(context);
  return result == VK_SUCCESS ? recording.fault() : failure(result);
}

template <typename Run>
Status guarded(const Run& run) noexcept {
  if (is_forked()) return {kForkProblem, 0, ErrorCode::device};
  try {
    return run();
  } catch (const DriverError& error) {
    return failure(error.result());
  } catch (const std::exception&) {
    return failure(VK_ERROR_OUT_OF_HOST_MEMORY);
  }
}

}  // namespace

Status PartKernel::run(const StepContext& context) const noexcept {
  return guarded([&] {
    const Schedule schedule(pipelines_, {{work_}, work_->inputs, work_->outputs});
    Recording recording(schedule);
    return run_recording(recording, context);
  });
}

size_t BatchKernel::device_bytes() const noexcept {
  return std::accumulate(schedule_.layout.sizes.begin(), schedule_.layout.sizes.end(), size_t{0});
}

std::unique_ptr<Recording> BatchKernel::borrow() const {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) {
    lock.unlock();
    return std::make_unique<Recording>(schedule_);
  }
  std::unique_ptr<Recording> recording = std::move(idle_.back());
  idle_.pop_back();
  return recording;
}

Status BatchKernel::run(const StepContext& context) const noexcept {
  return guarded([&] {
    std::unique_ptr<Recording> recording = borrow();
    const Status result = run_recording(*recording, context);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(recording));
    return result;
  });
}

}  // namespace ferrule::vulkan
