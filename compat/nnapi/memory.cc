#include "nnapi/memory.h"

#include <algorithm>
#include <cstring>

#include "base/aligned_buffer.h"
#include "nnapi/compilation.h"
#include "platform/descriptor.h"

namespace ferrule::compat::nnapi {

struct MemoryDescriptor {
  std::optional<Operand> tensor;
  std::vector<uint32_t> dimensions;
  std::vector<MemoryRole> roles;
  bool is_finished = false;

  MemoryDescriptor& unfinished() {
    expect(!is_finished, "the descriptor is already finished", kBadState);
    return *this;
  }

  void add_role(const CompilationHandle& compilation, Access access, uint32_t index,
                float frequency) {
    const Compiled& compiled = *compilation.finished();
    const Network& network = compiled.network();
    Operand operand =
        network.operands[item_at(access == Access::read ? network.inputs : network.outputs, index)];
    const MemoryRole role{&compiled, access, index};
    expect(frequency > 0 && frequency <= 1, "a frequency must be above 0 and at most 1");
    expect(std::ranges::count(roles, role) == 0, "the role was given before");
    if (tensor) {
      expect(operand.kind == tensor->kind && operand.scales == tensor->scales &&
                 operand.zero_point == tensor->zero_point,
             "the roles have different types");
      operand.refine(tensor->dimensions);
    }
    operand.refine(dimensions);
    roles.push_back(role);
    tensor = std::move(operand);
  }
};

std::span<std::byte> Memory::part(size_t offset, size_t length, Access access) const {
  expect(offset <= size && length <= size - offset, "the range lies outside the memory");
  expect(access == Access::read ? is_readable : is_writable,
         "the memory's protection forbids this use");
  return {data.get() + offset, length};
}

FERRULE_NNAPI int ANeuralNetworksMemory_createFromFd(size_t size, int protection, int descriptor,
                                                     size_t offset, MemoryHandle** memory) {
  return produce(memory, [&] {
    auto handle = std::make_unique<MemoryHandle>();
    Memory& made = *handle->memory;
    made.data = platform::map_descriptor(descriptor, offset, size, protection);
    expect(made.data != nullptr, "that range of the descriptor cannot be mapped");
    made.size = size;
    made.is_readable = platform::allows_reading(protection);
    made.is_writable = platform::allows_writing(protection);
    return handle.release();
  });
}

FERRULE_NNAPI int ANeuralNetworksMemory_createFromAHardwareBuffer(const void* buffer,
                                                                  MemoryHandle** memory) {
  return produce(memory, [&]() -> MemoryHandle* {
    required(static_cast<const std::byte*>(buffer));
    throw Failure(kBadData, "hardware buffers exist only on Android");
  });
}

FERRULE_NNAPI int ANeuralNetworksMemory_createFromDesc(const MemoryDescriptor* descriptor,
                                                       MemoryHandle** memory) {
  return produce(memory, [&] {
    expect(required(descriptor).is_finished, "the descriptor is not finished", kBadState);
    expect(descriptor->tensor->has_known_shape(), "the memory's dimensions must be known",
           kOpFailed);
    auto handle = std::make_unique<MemoryHandle>();
    Memory& made = *handle->memory;
    made.size = descriptor->tensor->byte_size();
    const auto buffer = std::make_shared<AlignedBuffer>(made.size);
    made.data = {buffer, buffer->data()};
    made.tensor = descriptor->tensor;
    made.roles = descriptor->roles;
    made.has_value = false;
    return handle.release();
  });
}

FERRULE_NNAPI void ANeuralNetworksMemory_free(MemoryHandle* memory) { delete memory; }

FERRULE_NNAPI int ANeuralNetworksMemory_copy(const MemoryHandle* source,
                                             const MemoryHandle* target) {
  return guarded([&] {
    const Memory& from = *required(source).memory;
    Memory& to = *required(target).memory;
    expect(from.has_value && from.size == to.size, "the source has no value, or another size");
    std::memmove(to.part(0, to.size, Access::write).data(),
                 from.part(0, from.size, Access::read).data(), to.size);
    to.has_value = true;
  });
}

FERRULE_NNAPI int ANeuralNetworksMemoryDesc_create(MemoryDescriptor** descriptor) {
  return produce(descriptor, [] { return new MemoryDescriptor; });
}

FERRULE_NNAPI void ANeuralNetworksMemoryDesc_free(MemoryDescriptor* descriptor) {
  delete descriptor;
}

FERRULE_NNAPI int ANeuralNetworksMemoryDesc_addInputRole(MemoryDescriptor* descriptor,
                                                         const CompilationHandle* compilation,
                                                         uint32_t index, float frequency) {
  return guarded([&] {
    required(descriptor)
        .unfinished()
        .add_role(required(compilation), Access::read, index, frequency);
  });
}

FERRULE_NNAPI int ANeuralNetworksMemoryDesc_addOutputRole(MemoryDescriptor* descriptor,
                                                          const CompilationHandle* compilation,
                                                          uint32_t index, float frequency) {
  return guarded([&] {
    required(descriptor)
        .unfinished()
        .add_role(required(compilation), Access::write, index, frequency);
  });
}

FERRULE_NNAPI int ANeuralNetworksMemoryDesc_setDimensions(MemoryDescriptor* descriptor,
                                                          uint32_t rank,
                                                          const uint32_t* dimensions) {
  return guarded([&] {
    const std::span given = array_at(dimensions, rank);
    if (required(descriptor).unfinished().tensor) descriptor->tensor->refine(given);
    descriptor->dimensions.assign(given.begin(), given.end());
  });
}

FERRULE_NNAPI int ANeuralNetworksMemoryDesc_finish(MemoryDescriptor* descriptor) {
  return guarded([&] {
    expect(required(descriptor).unfinished().tensor.has_value(), "the descriptor has no role");
    descriptor->is_finished = true;
  });
}

}  // namespace ferrule::compat::nnapi
