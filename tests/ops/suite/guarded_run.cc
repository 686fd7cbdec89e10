#include "ops/suite/guarded_run.h"

#include <gtest/gtest.h>

#include <cstring>
#include <map>

#include "base/aligned_buffer.h"
#include "compiler/program_impl.h"
#include "runtime/plan_runner.h"

namespace ferrule::testing {
namespace {

class GuardedTensor {
 public:
  /// As floats, the guards are NaN, so that a result that uses them shows. Each tensor has a NaN of
  /// its own, so that a kernel that copies one guard over another shows too.
  GuardedTensor(const Tensor& value, bool is_input, uint32_t number)
      : size_(value.bytes().size()), is_input_(is_input), memory_(kGuard + size_ + kGuard) {
    const uint32_t pattern = 0x7FC5A5A0U + number;
    std::memcpy(memory_.data(), &pattern, sizeof(pattern));
    for (size_t filled = sizeof(pattern); filled < memory_.size(); filled *= 2) {
      std::memcpy(memory_.data() + filled, memory_.data(),
                  std::min(filled, memory_.size() - filled));
    }
    if (is_input && size_ > 0) std::memcpy(data(), value.bytes().data(), size_);
    original_.assign(memory_.data(), memory_.data() + memory_.size());
  }

  std::byte* data() { return memory_.data() + kGuard; }
  std::span<const std::byte> bytes() { return {data(), size_}; }

  void expect_intact(TensorId id) const {
    EXPECT_TRUE(unchanged(0, kGuard)) << "a write before tensor " << index_of(id);
    EXPECT_TRUE(unchanged(kGuard + size_, kGuard)) << "a write past tensor " << index_of(id);
    EXPECT_TRUE(!is_input_ || unchanged(kGuard, size_)) << "a write to input " << index_of(id);
  }

 private:
  static constexpr size_t kGuard = 4 * kAlignment;

  bool unchanged(size_t offset, size_t size) const {
    return std::memcmp(memory_.data() + offset, original_.data() + offset, size) == 0;
  }

  size_t size_;
  bool is_input_;
  AlignedBuffer memory_;
  std::vector<std::byte> original_;
};

}  // namespace

std::vector<Tensor> run_guarded(const Program& program, const Draft& draft, std::byte poison) {
  const std::shared_ptr<const Plan> plan = {std::shared_ptr<void>(), &program.impl().main_plan()};
  std::map<TensorId, GuardedTensor> tensors;
  for (const TensorId id : program.impl().source_graph().inputs) {
    tensors.try_emplace(id, draft.value(id), true, tensors.size());
  }
  for (const TensorId id : plan->outputs) {
    tensors.try_emplace(id, draft.value(id), false, tensors.size());
  }

  GrowingBuffer workspace;
  PlanRunner runner(program.impl().scheduler());
  runner.bind(plan);
  runner.place(workspace, [&](TensorId id, bool /*is_output*/) { return tensors.at(id).data(); });
  runner.poison(poison);
  runner.run();
  for (const auto& [id, tensor] : tensors) tensor.expect_intact(id);

  std::vector<Tensor> outputs;
  for (const TensorId id : program.impl().source_graph().outputs) {
    const TensorDef& tensor = plan->graph->tensor(id);
    outputs.push_back(tensor.constant ? *tensor.constant
                                      : Tensor::from_bytes(tensor.info, tensors.at(id).bytes()));
  }
  return outputs;
}

}  // namespace ferrule::testing
