// The functions of executions, bursts and events.
#include <algorithm>
#include <atomic>
#include <future>
#include <utility>

#include "nnapi/call.h"
#include "platform/descriptor.h"

namespace ferrule::compat::nnapi {

struct ExecutionHandle {
  /// A computation in flight shares it, since the handle may be freed meanwhile.
  std::shared_ptr<Call> call;
};

/// Every execution already reuses its compilation's memory, so a burst has nothing to hold.
struct BurstHandle {
  std::shared_ptr<Compiled> compiled;
  std::atomic<bool> is_busy{false};
};

/// The end of a computation, or else a fence.
struct EventHandle {
  std::shared_future<int> result;
  std::shared_ptr<const int> fence;

  int wait() const {
    if (!fence) return std::shared_future(result).get();
    return platform::wait_until_readable(*fence) ? kNoError : kOpFailed;
  }
};

namespace {

constexpr int32_t kLastDurationCode = 3;

int set_from_buffer(ExecutionHandle* execution, Access access, int32_t index,
                    const OperandType* type, void* buffer, size_t length) {
  return guarded([&] {
    required(execution).call->set_argument(
        access, index, type, array_at(static_cast<std::byte*>(buffer), length), nullptr);
  });
}

int set_from_memory(ExecutionHandle* execution, Access access, int32_t index,
                    const OperandType* type, const MemoryHandle* handle, size_t offset,
                    size_t length) {
  return guarded([&] {
    Call& call = *required(execution).call;
    const std::shared_ptr<Memory>& memory = required(handle).memory;
    call.expect_unstarted();
    expect(memory->tensor ? offset == 0 && length == 0 : length > 0,
           "the offset or length does not suit this kind of memory");
    call.set_argument(access, index, type,
                      memory->part(offset, memory->tensor ? memory->size : length, access), memory);
  });
}

EventHandle* start_after(const std::shared_ptr<Call>& call, std::vector<EventHandle> dependencies) {
  auto event = std::make_unique<EventHandle>();
  call->start();
  event->result = std::async(std::launch::async, [call, waited = std::move(dependencies)] {
    return guarded([&] {
      if (std::ranges::none_of(waited, &EventHandle::wait)) return call->compute();
      call->abandon();
      throw Failure(kOpFailed, "an event that the execution waits for has failed");
    });
  });
  return event.release();
}

/// For the two functions that still give their answer when an output had too little room.
template <typename Answer>
int answer_about_output(const ExecutionHandle* execution, int32_t index, uint32_t* result,
                        const Answer& answer) {
  return guarded([&] {
    required(result);
    const Call& call = *required(execution).call;
    answer(call.output_dimensions(index));
    expect(call.output_fits(index), "the output had too little room", kOutputTooSmall);
  });
}

void expect_one_device(const Call& call) {
  call.expect_unstarted();
  expect(call.compiled()->has_one_device(), "this needs a compilation for exactly one device");
}

}  // namespace

FERRULE_NNAPI int ANeuralNetworksExecution_create(CompilationHandle* compilation,
                                                  ExecutionHandle** execution) {
  return produce(execution, [&] {
    return new ExecutionHandle{std::make_shared<Call>(required(compilation).finished())};
  });
}

FERRULE_NNAPI void ANeuralNetworksExecution_free(ExecutionHandle* execution) { delete execution; }

FERRULE_NNAPI int ANeuralNetworksExecution_setInput(ExecutionHandle* execution, int32_t index,
                                                    const OperandType* type, const void* buffer,
                                                    size_t length) {
  return set_from_buffer(execution, Access::read, index, type, const_cast<void*>(buffer), length);
}

FERRULE_NNAPI int ANeuralNetworksExecution_setOutput(ExecutionHandle* execution, int32_t index,
                                                     const OperandType* type, void* buffer,
                                                     size_t length) {
  return set_from_buffer(execution, Access::write, index, type, buffer, length);
}

FERRULE_NNAPI int ANeuralNetworksExecution_setInputFromMemory(ExecutionHandle* execution,
                                                              int32_t index,
                                                              const OperandType* type,
                                                              const MemoryHandle* memory,
                                                              size_t offset, size_t length) {
  return set_from_memory(execution, Access::read, index, type, memory, offset, length);
}

FERRULE_NNAPI int ANeuralNetworksExecution_setOutputFromMemory(ExecutionHandle* execution,
                                                               int32_t index,
                                                               const OperandType* type,
                                                               const MemoryHandle* memory,
                                                               size_t offset, size_t length) {
  return set_from_memory(execution, Access::write, index, type, memory, offset, length);
}

FERRULE_NNAPI int ANeuralNetworksExecution_setMeasureTiming(ExecutionHandle* execution,
                                                            bool measures) {
  return guarded([&] {
    expect_one_device(*required(execution).call);
    execution->call->measure(measures);
  });
}

/// A device may run past the limit, as these do.
FERRULE_NNAPI int ANeuralNetworksExecution_setTimeout(ExecutionHandle* execution,
                                                      uint64_t /*nanoseconds*/) {
  return guarded([&] { expect_one_device(*required(execution).call); });
}

// No device here runs loops. The limits are Android's, in nanoseconds.

FERRULE_NNAPI uint64_t ANeuralNetworks_getDefaultLoopTimeout() { return 2'000'000'000; }
FERRULE_NNAPI uint64_t ANeuralNetworks_getMaximumLoopTimeout() { return 15'000'000'000; }
FERRULE_NNAPI int ANeuralNetworksExecution_setLoopTimeout(ExecutionHandle* execution,
                                                          uint64_t /*nanoseconds*/) {
  return guarded([&] { required(execution).call->expect_unstarted(); });
}

FERRULE_NNAPI int ANeuralNetworksExecution_compute(ExecutionHandle* execution) {
  return guarded([&] {
    required(execution).call->start();
    execution->call->compute();
  });
}

FERRULE_NNAPI int ANeuralNetworksExecution_startCompute(ExecutionHandle* execution,
                                                        EventHandle** event) {
  return produce(event, [&] { return start_after(required(execution).call, {}); });
}

FERRULE_NNAPI int ANeuralNetworksExecution_startComputeWithDependencies(
    ExecutionHandle* execution, const EventHandle* const* dependencies, uint32_t count,
    uint64_t time_limit, EventHandle** event) {
  return produce(event, [&] {
    const std::shared_ptr<Call>& call = required(execution).call;
    std::vector<EventHandle> waited;
    for (const EventHandle* dependency : array_at(dependencies, count))
      waited.push_back(required(dependency));
    if (time_limit != 0) expect_one_device(*call);
    call->expect_unstarted();
    expect(call->has_known_output_shapes(), "the outputs' dimensions must be known");
    return start_after(call, std::move(waited));
  });
}

FERRULE_NNAPI int ANeuralNetworksExecution_getOutputOperandRank(ExecutionHandle* execution,
                                                                int32_t index, uint32_t* rank) {
  return answer_about_output(execution, index, rank, [&](const std::vector<uint32_t>& found) {
    *rank = static_cast<uint32_t>(found.size());
  });
}

FERRULE_NNAPI int ANeuralNetworksExecution_getOutputOperandDimensions(ExecutionHandle* execution,
                                                                      int32_t index,
                                                                      uint32_t* dimensions) {
  return answer_about_output(execution, index, dimensions, [&](const std::vector<uint32_t>& found) {
    expect(!found.empty(), "the output is a scalar");
    std::ranges::copy(found, dimensions);
  });
}

FERRULE_NNAPI int ANeuralNetworksExecution_getDuration(const ExecutionHandle* execution,
                                                       int32_t code, uint64_t* nanoseconds) {
  return guarded([&] {
    const Call& call = *required(execution).call;
    required(nanoseconds);
    expect(code >= 0 && code <= kLastDurationCode, "there is no such duration");
    *nanoseconds = call.nanoseconds();
  });
}

FERRULE_NNAPI int ANeuralNetworksBurst_create(CompilationHandle* compilation, BurstHandle** burst) {
  return produce(burst, [&] { return new BurstHandle{required(compilation).finished()}; });
}

FERRULE_NNAPI void ANeuralNetworksBurst_free(BurstHandle* burst) { delete burst; }

FERRULE_NNAPI int ANeuralNetworksExecution_burstCompute(ExecutionHandle* execution,
                                                        BurstHandle* burst) {
  const int refusal = guarded([&] {
    expect(required(execution).call->compiled() == required(burst).compiled,
           "the burst is of another compilation");
    expect(!burst->is_busy.exchange(true), "the burst is in use", kBadState);
  });
  if (refusal != kNoError) return refusal;
  const int result = ANeuralNetworksExecution_compute(execution);
  burst->is_busy = false;
  return result;
}

FERRULE_NNAPI int ANeuralNetworksEvent_createFromSyncFenceFd(int descriptor, EventHandle** event) {
  return produce(event, [&] {
    std::shared_ptr<const int> fence = platform::copy_descriptor(descriptor);
    expect(fence != nullptr, "the descriptor is not open");
    return new EventHandle{.fence = std::move(fence)};
  });
}

FERRULE_NNAPI int ANeuralNetworksEvent_getSyncFenceFd(const EventHandle* event, int* descriptor) {
  return guarded([&] {
    required(descriptor) = -1;
    expect(required(event).fence != nullptr, "the event has no fence");
    *descriptor = platform::duplicate_descriptor(*event->fence);
    expect(*descriptor >= 0, "the fence cannot be copied", kOpFailed);
  });
}

FERRULE_NNAPI int ANeuralNetworksEvent_wait(EventHandle* event) {
  int result = kNoError;
  const int refusal = guarded([&] { result = required(event).wait(); });
  return refusal != kNoError ? refusal : result;
}

/// The caller may free an execution's buffers afterwards, so this waits for its end.
FERRULE_NNAPI void ANeuralNetworksEvent_free(EventHandle* event) {
  if (event != nullptr && event->result.valid()) event->result.wait();
  delete event;
}

}  // namespace ferrule::compat::nnapi
