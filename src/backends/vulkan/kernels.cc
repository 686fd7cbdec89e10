#include "backends/vulkan/kernels.h"

#include <exception>

namespace ferrule::vulkan {
namespace {

template <typename Run>
Status guarded(const Run& run) noexcept {
  VkResult result = VK_SUCCESS;
  try {
    result = run();
  } catch (const DriverError& error) {
    result = error.result();
  } catch (const std::exception&) {
    result = VK_ERROR_OUT_OF_HOST_MEMORY;
  }
  if (result == VK_SUCCESS) return {};
  return {describe(result), result, ErrorCode::device};
}

}  // namespace

Status PartKernel::run(const StepContext& context) const noexcept {
  return guarded([&] {
    const Schedule schedule(pipelines_, {{work_}, work_->inputs, work_->outputs});
    return Recording(schedule).run(context);
  });
}

BatchKernel::BatchKernel(std::shared_ptr<Pipelines> pipelines, Batch batch)
    : schedule_(std::move(pipelines), std::move(batch)) {
  idle_.push_back(std::make_unique<Recording>(schedule_));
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
    const VkResult result = recording->run(context);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(recording));
    return result;
  });
}

}  // namespace ferrule::vulkan
