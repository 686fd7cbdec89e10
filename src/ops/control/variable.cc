#include "ops/control/variable.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "ops/core/attributes.h"

namespace ferrule::ops {
namespace {

void expect_handle(const TensorInfo& info) {
  if (info.dtype != DType::int32) {
    fail(ErrorCode::invalid_model, "a variable's handle cannot be {}", to_string(info.dtype));
  }
}

Variables::Slot& slot_of(HostContext& context) {
  std::vector<Variables::Slot>& slots = context.host.variables().slots;
  const std::span<const int32_t> handle = context.inputs[0]->values<int32_t>();
  if (handle.size() != 1 || handle[0] < 0 || std::cmp_greater_equal(handle[0], slots.size())) {
    fail(ErrorCode::invalid_model, "its first input is not the handle of a variable");
  }
  return slots[static_cast<size_t>(handle[0])];
}

}  // namespace

void VariableHandle::list_attributes(Attributes& list) const {
  list.add("name", name);
  list.add("slot", slot);
}

void VariableHandle::infer(InferContext& context) const {
  context.expect_operands(0);
  expect_handle(context.output());
}

Status VariableHandle::evaluate(const EvalContext& context) const noexcept {
  *context.out<int32_t>() = slot;
  return {};
}

void ReadVariable::list_attributes(Attributes& list) const {
  list.add("has_fixed_shape", has_fixed_shape);
}

void ReadVariable::infer(InferContext& context) const {
  context.expect_operands(1);
  expect_handle(context.input(0));
  if (!has_fixed_shape) throw ValueNeeded{};
  context.output_shapes[0] = context.output().shape;
}

void ReadVariable::run(HostContext& context) const {
  const Variables::Slot& slot = slot_of(context);
  if (!slot.value) {
    fail(ErrorCode::invalid_input, "the variable {} is read before anything is assigned to it",
         quote(slot.name));
  }
  context.outputs[0] = slot.value;
}

void AssignVariable::infer(InferContext& context) const {
  context.expect_operands(2, 0, 0);
  expect_handle(context.input(0));
}

void AssignVariable::run(HostContext& context) const {
  std::shared_ptr<Tensor>& stored = slot_of(context).value;
  const Tensor& value = *context.inputs[1];
  // Whoever still holds the old value must go on seeing it.
  if (stored.use_count() != 1 || stored->dtype() != value.dtype() ||
      stored->shape() != value.shape()) {
    stored = context.host.allocate(value.info());
  }
  std::copy_n(value.bytes().data(), value.bytes().size(), stored->mutable_bytes().data());
}

}  // namespace ferrule::ops
