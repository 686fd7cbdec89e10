#include "graph/symbolic/shape_program.h"

#include <algorithm>
#include <cstring>

#include "ferrule/error.h"
#include "graph/node_operands.h"
#include "graph/shape_inference.h"

namespace ferrule {

int64_t element_bits(const Tensor& tensor, size_t i) noexcept {
  const size_t size = dtype_size(tensor.dtype());
  int64_t bits = 0;
  std::memcpy(&bits, tensor.bytes().data() + i * size, size);
  return tensor.dtype() == DType::int32 ? static_cast<int32_t>(bits) : bits;
}

void store_elements(std::span<const Dim> elements, SymbolValues values, DType dtype,
                    std::byte* to) noexcept {
  for (const Dim element : elements) {
    const int64_t bits = values[element];
    to = std::copy_n(reinterpret_cast<const std::byte*>(&bits), dtype_size(dtype), to);
  }
}

ShapeBinding::ShapeBinding(const ShapeProgram& program)
    : program_(program), values_(program.symbols.examples()), trial_(values_) {}

ShapeBinding::Workspace ShapeBinding::workspace_for(const Probe& probe) {
  const size_t count = probe.inputs.size();
  Workspace work{.infos = std::vector<TensorInfo>(count),
                 .tensors = std::vector<Tensor>(count),
                 .values = std::vector<const Tensor*>(count),
                 .shapes = std::vector<Shape>(probe.outputs.size())};
  for (const Probe::Output& output : probe.outputs) work.infos.push_back(output.info);
  for (const TensorInfo& info : work.infos) work.operands.push_back(&info);
  for (size_t i = 0; i < count; ++i) {
    const std::optional<Probe::Input>& input = probe.inputs[i];
    if (!input) {
      work.operands[i] = nullptr;
      continue;
    }
    work.infos[i] = input->info;
    if (input->elements) work.tensors[i] = Tensor(input->info);
    work.values[i] = input->elements || input->port ? &work.tensors[i] : input->constant.get();
  }
  return work;
}

bool ShapeBinding::has_shapes(std::span<const InputView> inputs) const noexcept {
  return std::ranges::equal(inputs, program_.inputs, [&](InputView input, const Dims& dims) {
    return std::ranges::equal(*input.shape, dims, {}, {}, [&](Dim dim) { return values()[dim]; });
  });
}

bool ShapeBinding::take_shapes(std::span<const InputView> inputs) {
  const auto take = [this](int64_t dimension, Dim dim) {
    if (dim.is_constant()) return dim == dimension;
    trial_[dim.expression()->number] = dimension;
    return dimension >= 2 && dimension <= Symbols::kLargestDimension;
  };
  return std::ranges::equal(inputs, program_.inputs, [&](InputView input, const Dims& dims) {
    return std::ranges::equal(*input.shape, dims, take);
  });
}

ShapeBinding::Outcome ShapeBinding::bind(std::span<const InputView> inputs) {
  if (!program_.reads_values && has_shapes(inputs)) return Outcome::unchanged;
  if (!take_shapes(inputs) || !evaluate(inputs)) return Outcome::misfit;
  if (trial_ == values_) return Outcome::unchanged;
  std::ranges::copy(trial_, values_.begin());
  return Outcome::changed;
}

bool ShapeBinding::evaluate(std::span<const InputView> inputs) {
  Symbols::Progress progress;
  for (size_t i = 0; i < program_.probes.size(); ++i) {
    const Probe& probe = program_.probes[i];
    if (!program_.symbols.evaluate(trial_, progress, probe.position)) return false;
    if (i == workspaces_.size()) workspaces_.push_back(workspace_for(probe));
    // The caller makes a plan for shapes that do not fit, and gets the error in full from that.
    try {
      if (!run(probe, workspaces_[i], inputs)) return false;
    } catch (const ValueNeeded&) {
      return false;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::cancelled) throw;
      return false;
    }
  }
  return program_.symbols.evaluate(trial_, progress, trial_.size());
}

bool ShapeBinding::run(const Probe& probe, Workspace& work, std::span<const InputView> inputs) {
  const SymbolValues known(trial_);
  const size_t count = probe.inputs.size();
  for (size_t i = 0; i < count; ++i) {
    const std::optional<Probe::Input>& input = probe.inputs[i];
    if (!input || input->constant) continue;
    TensorInfo& info = work.infos[i];
    info.shape = known.shape(input->dims);
    if (input->elements) {
      store_elements(*input->elements, known, info.dtype, work.tensors[i].mutable_bytes().data());
    } else if (input->port) {
      work.tensors[i] = Tensor::borrow(info, {inputs[*input->port].data, info.byte_size()});
    }
  }
  const Operands operands{std::span(work.operands).first(count),
                          std::span(work.operands).subspan(count)};
  if (probe.evaluates) return compute_elements(probe, operands, work);
  InferContext context{operands, work.values, work.shapes};
  infer(probe.op, context);
  for (size_t i = 0; i < probe.outputs.size(); ++i) {
    const Shape& shape = work.infos[count + i].shape = work.shapes[i];
    const std::vector<Dim>& symbols = probe.outputs[i].symbols;
    if (shape.rank() != std::ssize(symbols)) return false;
    check_result(work.infos[count + i]);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      trial_[symbols[static_cast<size_t>(axis)].expression()->number] = shape[axis];
    }
  }
  check_work(probe.op, operands);
  return true;
}

/// An earlier probe has checked the node, if its shapes can vary.
bool ShapeBinding::compute_elements(const Probe& probe, const Operands& operands,
                                    const Workspace& work) {
  std::vector<Tensor> results;
  if (!evaluate_op(probe.op, operands, work.values, results).ok()) return false;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::vector<Dim>& symbols = probe.outputs[i].symbols;
    for (size_t at = 0; at < symbols.size(); ++at) {
      trial_[symbols[at].expression()->number] = element_bits(results[i], at);
    }
  }
  return true;
}

}  // namespace ferrule
