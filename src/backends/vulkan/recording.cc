#include "backends/vulkan/recording.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace ferrule::vulkan {
namespace {

size_t size_of(const Schedule& schedule, Region region) {
  return schedule.layout.sizes[static_cast<size_t>(region)];
}

}  // namespace

Recording::Recording(const Schedule& schedule)
    : schedule_(schedule),
      device_(schedule.pipelines->device()),
      arena_(device_, size_of(schedule, Region::arena), Buffer::Use::device),
      upload_(device_, size_of(schedule, Region::upload), Buffer::Use::upload),
      download_(device_, size_of(schedule, Region::download), Buffer::Use::download),
      commands_(device_) {
  if (!schedule.launches.empty()) make_descriptor_sets();
  record(commands_, VK_NULL_HANDLE);
}

const Buffer& Recording::buffer(Region region) const noexcept {
  if (region == Region::arena) return arena_;
  return region == Region::upload ? upload_ : download_;
}

void Recording::make_descriptor_sets() {
  const VolkDeviceTable& api = device_.api();
  const auto count = static_cast<uint32_t>(schedule_.launches.size());
  const std::array sizes = {
      VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, count * kTensorBindings},
      VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, count}};
  const VkDescriptorPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                        .maxSets = count,
                                        .poolSizeCount = sizes.size(),
                                        .pPoolSizes = sizes.data()};
  descriptors_ = device_.create(api.vkCreateDescriptorPool, api.vkDestroyDescriptorPool, pool,
                                "create a descriptor pool");
  const std::vector<VkDescriptorSetLayout> layouts(count, schedule_.pipelines->set_layout());
  const VkDescriptorSetAllocateInfo info{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                         .descriptorPool = descriptors_.get(),
                                         .descriptorSetCount = count,
                                         .pSetLayouts = layouts.data()};
  sets_.resize(count);
  check(api.vkAllocateDescriptorSets(device_.handle(), &info, sets_.data()), "create descriptors");

  for (size_t i = 0; i < count; ++i) {
    for (const VkDescriptorSetLayoutBinding& slot : schedule_.pipelines->bindings()) {
      const auto& [constants, place] = schedule_.launches[i].bindings[slot.binding];
      const VkDescriptorBufferInfo range{
          constants != VK_NULL_HANDLE ? constants : buffer(place.region).handle(), place.offset,
          place.size};
      const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                       .dstSet = sets_[i],
                                       .dstBinding = slot.binding,
                                       .descriptorCount = 1,
                                       .descriptorType = slot.descriptorType,
                                       .pBufferInfo = &range};
      api.vkUpdateDescriptorSets(device_.handle(), 1, &write, 0, nullptr);
    }
  }
}

void Recording::record_copies(const Commands& commands, Region region) const {
  const bool uploads = region == Region::upload;
  std::vector<VkBufferCopy> copies;
  for (const Transfer& transfer : uploads ? schedule_.layout.inputs : schedule_.layout.outputs) {
    const size_t host = transfer.host.offset;
    const size_t device = transfer.device.offset;
    const VkBufferCopy copy{uploads ? host : device, uploads ? device : host, transfer.bytes};
    // Outputs that are aliases of one another are copied once.
    if (transfer.host.region == region &&
        std::ranges::count(copies, copy.dstOffset, &VkBufferCopy::dstOffset) == 0) {
      copies.push_back(copy);
    }
  }
  if (copies.empty()) return;
  device_.api().vkCmdCopyBuffer(commands.handle(), (uploads ? upload_ : arena_).handle(),
                                (uploads ? arena_ : download_).handle(),
                                static_cast<uint32_t>(copies.size()), copies.data());
}

void Recording::record_launch(Commands& commands, size_t number) const {
  const VolkDeviceTable& api = device_.api();
  const Launch& launch = schedule_.launches[number];
  VkPipelineLayout layout = schedule_.pipelines->layout();
  const int64_t most = device_.limits().maxComputeWorkGroupCount[0];
  for (int32_t first = 0; first < launch.groups;) {
    const auto count = static_cast<int32_t>(
        commands.make_room(std::min(launch.groups - first, most), launch.work_per_group));
    // The slices write different bytes, but a validation layer cannot know that.
    if (first > 0) commands.barrier(kShaderAccess, kShaderAccess);
    api.vkCmdBindPipeline(commands.handle(), VK_PIPELINE_BIND_POINT_COMPUTE, launch.pipeline);
    api.vkCmdBindDescriptorSets(commands.handle(), VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1,
                                &sets_[number], 0, nullptr);
    api.vkCmdPushConstants(commands.handle(), layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(first),
                           &first);
    api.vkCmdDispatch(commands.handle(), static_cast<uint32_t>(count), 1, 1);
    first += count;
  }
}

void Recording::record(Commands& commands, VkQueryPool queries) const {
  const bool staged = !device_.adapter().gpu.unified_memory;
  const bool timed = queries != VK_NULL_HANDLE;
  uint32_t stamps = 0;
  const auto stamp = [&] {
    if (!timed) return;
    device_.api().vkCmdWriteTimestamp(commands.handle(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                      queries, stamps++);
  };
  if (timed) {
    device_.api().vkCmdResetQueryPool(commands.handle(), queries, 0,
                                      static_cast<uint32_t>(ticks_.size()));
  }
  if (staged) {
    record_copies(commands, Region::upload);
    commands.barrier(kCopyAccess, kShaderAccess);
  }
  stamp();
  size_t next = 0;
  for (const auto& part : schedule_.batch.parts) {
    for (size_t i = 0; i < part->dispatches.size(); ++i, ++next) {
      if (schedule_.launches[next].waits || (timed && i == 0)) {
        commands.barrier(kShaderAccess, kShaderAccess);
      }
      record_launch(commands, next);
    }
    stamp();
  }
  if (staged) {
    commands.barrier(kShaderAccess, kCopyAccess);
    record_copies(commands, Region::download);
  }
  if (staged) commands.barrier(kCopyAccess, kHostAccess);
  commands.barrier(kShaderAccess, kHostAccess);
  commands.finish();
}

void Recording::prepare_timing() {
  ticks_.resize(schedule_.batch.parts.size() + 1);
  const VkQueryPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                   .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                   .queryCount = static_cast<uint32_t>(ticks_.size())};
  queries_ = device_.create(device_.api().vkCreateQueryPool, device_.api().vkDestroyQueryPool, info,
                            "create timestamps");
  auto commands = std::make_unique<Commands>(device_);
  record(*commands, queries_.get());
  timed_commands_ = std::move(commands);
}

VkResult Recording::read_timestamps(std::span<double> seconds) {
  const VkResult result = device_.api().vkGetQueryPoolResults(
      device_.handle(), queries_.get(), 0, static_cast<uint32_t>(ticks_.size()),
      std::span(ticks_).size_bytes(), ticks_.data(), sizeof(uint64_t),
      VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
  if (result != VK_SUCCESS) return result;
  const uint64_t mask = UINT64_MAX >> (64 - device_.adapter().timestamp_bits);
  for (size_t i = 0; i < std::min(seconds.size(), ticks_.size() - 1); ++i) {
    const auto ticks = static_cast<double>((ticks_[i + 1] - ticks_[i]) & mask);
    seconds[i] = ticks * device_.limits().timestampPeriod * 1e-9;
  }
  return VK_SUCCESS;
}

FaultRecord& Recording::record_of(const Fault& fault) const noexcept {
  const Place& place = schedule_.layout.places.find(fault.record.value)->second;
  return *reinterpret_cast<FaultRecord*>(download_.data() + place.offset);
}

Status Recording::fault() const noexcept {
  for (const Fault& fault : schedule_.layout.faults) {
    if (const FaultRecord& record = record_of(fault); record.is_set != 0) {
      return {.problem = fault.problem, .value = record.value, .source_op = fault.source_op};
    }
  }
  return {};
}

VkResult Recording::run(const StepContext& context) {
  const bool timed = !context.part_seconds.empty() && device_.adapter().timestamp_bits > 0;
  if (timed && !timed_commands_) prepare_timing();
  const Layout& layout = schedule_.layout;
  for (size_t i = 0; i < layout.inputs.size(); ++i) {
    const Transfer& input = layout.inputs[i];
    std::memcpy(upload_.data() + input.host.offset, context.inputs[i], input.bytes);
  }
  for (const Fault& fault : layout.faults) record_of(fault) = {};
  VkResult result = upload_.flush();
  if (result == VK_SUCCESS && !layout.faults.empty()) result = download_.flush();
  if (result == VK_SUCCESS) result = (timed ? *timed_commands_ : commands_).run();
  if (result == VK_SUCCESS) result = download_.invalidate();
  if (result != VK_SUCCESS) return result;
  for (size_t i = 0; i < layout.outputs.size(); ++i) {
    const Transfer& output = layout.outputs[i];
    std::memcpy(context.outputs[i], buffer(output.host.region).data() + output.host.offset,
                output.bytes);
  }
  return timed ? read_timestamps(context.part_seconds) : VK_SUCCESS;
}

}  // namespace ferrule::vulkan
