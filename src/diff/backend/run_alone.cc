#include "diff/backend/run_alone.h"

#include <algorithm>

#include "base/aligned_buffer.h"
#include "base/arithmetic.h"
#include "base/thread_pool.h"

namespace ferrule::verify {
namespace {

constexpr size_t kGuardBytes = round_up(4 * kReadSlack, kAlignment);

/// Aligned memory with poison on both sides.
class GuardedBuffer {
 public:
  GuardedBuffer(size_t size, std::byte fill) : memory_(size + 2 * kGuardBytes), size_(size) {
    std::fill_n(memory_.data(), kGuardBytes, kPoison);
    std::fill_n(memory_.data() + kGuardBytes, size, fill);
    std::fill_n(memory_.data() + kGuardBytes + size, kGuardBytes, kPoison);
  }

  std::span<std::byte> bytes() noexcept { return {memory_.data() + kGuardBytes, size_}; }
  bool is_intact() const noexcept {
    const auto is_poison = [](const std::byte* guard) {
      return std::all_of(guard, guard + kGuardBytes, [](std::byte b) { return b == kPoison; });
    };
    return is_poison(memory_.data()) && is_poison(memory_.data() + kGuardBytes + size_);
  }

 private:
  AlignedBuffer memory_;
  size_t size_;
};

}  // namespace

IsolatedRun run_alone(const Step& step, const LiveTensors& values, std::byte scratch_fill) {
  const Graph& graph = values.graph();
  std::vector<GuardedBuffer> buffers;
  const auto allocate = [&](size_t size, std::byte fill) {
    return buffers.emplace_back(size, fill).bytes().data();
  };
  const std::vector<const Tensor*> originals = values.gather(step.inputs);
  std::vector<const std::byte*> inputs;
  for (size_t i = 0; i < originals.size(); ++i) {
    if (originals[i] == nullptr || graph.tensor(step.inputs[i]).constant) {
      inputs.push_back(originals[i] == nullptr ? nullptr : originals[i]->bytes().data());
      continue;
    }
    std::byte* copy = allocate(originals[i]->bytes().size(), kPoison);
    std::ranges::copy(originals[i]->bytes(), copy);
    inputs.push_back(copy);
  }
  std::vector<std::byte*> outputs;
  outputs.reserve(step.outputs.size());
  for (const TensorId id : step.outputs) {
    outputs.push_back(allocate(graph.info(id).byte_size(), kPoison));
  }
  const std::shared_ptr<Scheduler> one_thread = make_thread_pool(1);

  // A kernel that refuses its data leaves poison in the outputs, which no comparison passes.
  const Status status = run_kernel(
      step, *step.kernel,
      {inputs, outputs, one_thread.get(), allocate(step.kernel->scratch().shared, scratch_fill),
       allocate(step.kernel->scratch().worker, scratch_fill)});
  if (!status.ok() && status.code == ErrorCode::device) throw Error(status.code, status.problem);
  IsolatedRun run;
  run.wrote_out_of_bounds = !std::ranges::all_of(buffers, &GuardedBuffer::is_intact);
  for (size_t i = 0; i < originals.size(); ++i) {
    if (originals[i] == nullptr || inputs[i] == originals[i]->bytes().data()) continue;
    const std::span<const std::byte> before = originals[i]->bytes();
    run.wrote_out_of_bounds |= !std::equal(before.begin(), before.end(), inputs[i]);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorInfo& info = graph.info(step.outputs[i]);
    run.outputs.push_back(Tensor::from_bytes(info, {outputs[i], info.byte_size()}));
  }
  return run;
}

}  // namespace ferrule::verify
