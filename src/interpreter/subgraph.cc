#include "interpreter/subgraph.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/fail.h"
#include "compiler/specialize.h"
#include "ops/movement/reshape.h"
#include "runtime/execution_impl.h"

namespace ferrule::lite {
namespace {

/// The two may overlap.
void move_bytes(std::span<const std::byte> from, std::span<std::byte> to) {
  if (!from.empty()) std::memmove(to.data(), from.data(), from.size());
}

bool changes_free_axes_only(const Shape& shape, std::span<const int32_t> signature) {
  return std::ranges::equal(shape, signature, [](int64_t dimension, int32_t fixed) {
    return fixed == -1 || fixed == dimension;
  });
}

}  // namespace

Subgraph::Subgraph(Model model, size_t number, StoredGraph stored, CompileOptions compile,
                   bool keep_all)
    : model_(std::move(model)),
      number_(number),
      stored_(std::move(stored)),
      compile_(std::move(compile)),
      keep_{.keep_all = keep_all} {
  for (const int index : stored_.inputs) inputs_[index].shape = graph().info(TensorId{index}).shape;
}

const Graph& Subgraph::graph() const {
  return shaped_ ? *shaped_ : model_.module().graphs[number_];
}

const StoredTensor& Subgraph::tensor(int index) const {
  if (index < 0 || index >= std::ssize(stored_.tensors)) {
    fail(ErrorCode::invalid_argument, "there is no tensor {}: the graph has {}", index,
         stored_.tensors.size());
  }
  return stored_.tensors[static_cast<size_t>(index)];
}

std::string Subgraph::describe(int index) const {
  return fmt::format("tensor {} ({})", index, quote(tensor(index).name));
}

bool Subgraph::is_constant(int index) const {
  return !tensor(index).is_variable &&
         model_.module().graphs[number_].tensor(TensorId{index}).constant != nullptr;
}

bool Subgraph::is_dynamic(int index) const {
  return !tensor(index).is_variable && graph().tensor(TensorId{index}).dynamic;
}

TensorInfo Subgraph::info(int index) const {
  const bool is_known_by_run = is_dynamic(index) && has_results_;
  TensorInfo info = graph().info(TensorId{index});
  if (const auto input = inputs_.find(index); input != inputs_.end()) {
    info.shape = input->second.shape;
  } else if (is_known_by_run) {
    if (const Tensor* value = execution_->impl().find(TensorId{index})) info.shape = value->shape();
  }
  return info;
}

std::vector<int32_t> Subgraph::dimensions(int index) const {
  const StoredTensor& stored = tensor(index);
  const bool has_shape =
      stored.type != StoredTensor::kResource && std::ssize(stored.shape) <= kMaxRank;
  if (!has_shape || !(shaped_ || is_input(index))) return stored.shape;
  return to_dimensions(info(index).shape);
}

Subgraph::Input& Subgraph::input_at(int index, const char* verb) {
  const auto input = inputs_.find(index);
  if (input == inputs_.end()) {
    fail(ErrorCode::invalid_argument, "{} cannot be {}: it is no input", describe(index), verb);
  }
  return input->second;
}

void Subgraph::check_allocated() const {
  if (is_allocated_) return;
  fail(ErrorCode::invalid_argument,
       "the tensors are not allocated; allocate them first, and again after resizing an input");
}

void Subgraph::resize(int index, const Shape& shape, bool strict) {
  Input& input = input_at(index, "resized");
  if (shape == input.shape) return;
  if (strict && !changes_free_axes_only(shape, tensor(index).shape_signature)) {
    fail(
        ErrorCode::invalid_input,
        "{} cannot be resized to {}: a strict resize changes only the dimensions that are -1 in {}",
        describe(index), to_string(shape),
        to_string(make_spec(graph(), TensorId{index}).shape_signature));
  }
  input.shape = shape;
  is_allocated_ = has_results_ = false;
}

void Subgraph::keep(int index) {
  const bool is_kept = is_input(index) || std::ranges::count(stored_.outputs, index) > 0;
  if (is_constant(index) || tensor(index).is_variable || is_kept) return;
  keep_.keep.emplace_back(TensorSpec{.id = index});
  keeps_more_ = true;
  is_allocated_ = has_results_ = false;
}

/// Inputs whose names do not tell them apart, as in a stripped file, go by position.
std::map<std::string, Shape> Subgraph::named_shapes() const {
  const std::vector<Signature::Port> ports =
      choose_signature(model_.module(), compile_.signature).inputs;
  std::map<std::string, int> uses;
  for (const Signature::Port& port : ports) ++uses[port.name];
  std::map<std::string, Shape> shapes;
  for (size_t i = 0; i < ports.size(); ++i) {
    const auto& [name, id] = ports[i];
    shapes[uses[name] == 1 ? name : std::to_string(i)] = inputs_.at(static_cast<int>(id)).shape;
  }
  return shapes;
}

/// An execution that only has to bind new shapes keeps its memory.
bool Subgraph::execution_takes_shapes() const {
  if (!execution_ || keeps_more_) return false;
  const Graph& started = execution_->impl().program().source_graph();
  return std::ranges::all_of(inputs_, [&](const auto& input) {
    return fits_free_axes(started.tensor(TensorId{input.first}), input.second.shape);
  });
}

void Subgraph::start_execution(Execution* variables_of) {
  const bool is_first = !first_program_;
  if (is_first) {
    CompileOptions options = compile_;
    options.shapes = named_shapes();
    first_program_ = model_.compile(options);
  }
  Execution started(is_first ? *first_program_ : first_program_->resized(named_shapes()), keep_);
  if (variables_of != nullptr) started.share_variables(*variables_of);
  execution_ = std::make_unique<Execution>(std::move(started));
  keeps_more_ = false;
}

void Subgraph::allocate(Execution* variables_of) {
  if (is_allocated_) return;
  while (!loans_.empty()) end_loan(loans_.begin()->first);
  is_bound_ = false;
  if (!execution_takes_shapes()) start_execution(variables_of);
  ExecutionImpl& execution = execution_->impl();
  execution.unbind();
  for (auto& [index, input] : inputs_) {
    if (!input.memory || input.memory_shape != input.shape) renew_memory(index, input);
    execution.bind_input(TensorId{index}, Tensor::borrow(info(index), memory_of(index)));
  }
  execution.follow_input_shapes();
  shaped_ = execution.shaped_program().shared_source_graph();
  is_allocated_ = true;
  clear_variable_tensors();
}

void Subgraph::renew_memory(int index, Input& input) {
  input.memory = std::make_shared<AlignedBuffer>(info(index).byte_size());
  input.memory_shape = input.shape;
  const auto stored = stored_.input_values.find(index);
  const bool has_value =
      stored != stored_.input_values.end() && stored->second.shape() == input.shape;
  if (has_value) move_bytes(stored->second.bytes(), memory_of(index));
  mark(input, has_value || input.shape.element_count() == 0);
}

void Subgraph::mark(Input& input, bool is_set) noexcept {
  if (std::exchange(input.is_set, is_set) != is_set) is_traced_ = false;
}

std::span<std::byte> Subgraph::memory_of(int index) {
  AlignedBuffer& own = *inputs_.at(index).memory;
  const auto loan = loans_.find(index);
  return {loan == loans_.end() ? own.data() : loan->second.data(), own.size()};
}

Tensor& Subgraph::variable(int index) {
  check_allocated();
  const std::vector<Module::Variable>& declared = model_.module().variables;
  const auto found = std::ranges::find_if(declared, [&](const Module::Variable& each) {
    return each.graph == number_ && each.tensor == TensorId{index};
  });
  if (found == declared.end()) {
    fail(ErrorCode::invalid_argument, "{} is a variable that no operator uses", describe(index));
  }
  ExecutionHost& host = execution_->impl().host();
  host.start_run();
  return *host.variables().slots[static_cast<size_t>(found - declared.begin())].value;
}

void Subgraph::clear_variable_tensors() {
  for (const Module::Variable& declared : model_.module().variables) {
    if (declared.graph != number_ || declared.tensor == TensorId::none) continue;
    write(static_cast<int>(declared.tensor), *declared.initial);
  }
}

void Subgraph::write(int index, const Tensor& value) {
  const bool is_variable = tensor(index).is_variable;
  const Shape& shape = is_variable ? variable(index).shape() : input_at(index, "set").shape;
  check_allocated();
  if (value.dtype() != graph().info(TensorId{index}).dtype || value.shape() != shape) {
    fail(ErrorCode::invalid_input, "{} is {}, and was given {}; {}", describe(index),
         to_string(info(index)), to_string(value.info()),
         value.shape() == shape ? "convert it" : "reshape it, or resize the tensor");
  }
  move_bytes(value.bytes(), is_variable ? variable(index).mutable_bytes() : memory_of(index));
  if (!is_variable) mark(inputs_.at(index), true);
}

SharedSpan<std::byte> Subgraph::input_memory(int index) {
  Input& input = input_at(index, "written");
  check_allocated();
  mark(input, true);
  return {memory_of(index), input.memory};
}

void Subgraph::lend(int index, std::span<std::byte> memory) {
  check_allocated();
  if (const auto loan = loans_.find(index); loan != loans_.end() &&
                                            loan->second.data() == memory.data() &&
                                            loan->second.size() == memory.size()) {
    return;
  }
  if (is_constant(index) && std::ranges::count(stored_.outputs, index) == 0) {
    fail(ErrorCode::invalid_argument, "{} is a constant, which stays where it is", describe(index));
  }
  if (const TensorInfo needed = info(index);
      !is_dynamic(index) && memory.size() < needed.byte_size()) {
    fail(ErrorCode::invalid_input, "{} is {}, which takes {} bytes, and was given {}",
         describe(index), to_string(needed), needed.byte_size(), memory.size());
  }
  loans_[index] = memory;
  if (is_input(index)) mark(inputs_.at(index), true);
  is_bound_ = has_results_ = false;
}

void Subgraph::end_loan(int index) {
  if (loans_.erase(index) == 0) return;
  if (is_input(index)) mark(inputs_.at(index), false);
  is_bound_ = has_results_ = false;
}

/// A result that shares memory with another tensor, as a cache that is updated in place does, is
/// copied there once the run is over.
bool Subgraph::can_bind(int output, std::span<const std::byte> memory) const {
  return !is_dynamic(output) && std::ranges::none_of(loans_, [&](const auto& loan) {
    return loan.first != output && overlap(loan.second, memory);
  });
}

void Subgraph::bind_memory() {
  ExecutionImpl& execution = execution_->impl();
  execution.unbind();
  for (const auto& [index, input] : inputs_)
    execution.bind_input(TensorId{index}, memory_of(index));
  copied_results_.clear();
  const std::vector<TensorId>& outputs = graph().outputs;
  for (const auto& [index, memory] : loans_) {
    if (is_input(index)) continue;
    const auto port = std::ranges::find(outputs, TensorId{index});
    if (port == outputs.end() || !can_bind(index, memory)) {
      copied_results_.push_back(index);
      continue;
    }
    execution.bind_output(static_cast<size_t>(port - outputs.begin()),
                          memory.first(graph().info(*port).byte_size()));
  }
  is_bound_ = true;
}

void Subgraph::trace_unset_inputs() {
  unset_source_.assign(graph().tensors.size(), -1);
  for (const auto& [index, input] : inputs_) {
    if (!input.is_set) unset_source_[static_cast<size_t>(index)] = index;
  }
  // Operators that run on the host can pass a value on through a variable.
  int in_state = -1;
  for (const Node& node : graph().nodes) {
    if (node.op.is<ops::ShapeOf>() && !graph().tensor(node.inputs[0]).dynamic) continue;
    int source = node.op.needs_host() ? in_state : -1;
    for (const TensorId id : node.inputs) {
      if (id != TensorId::none) source = std::max(source, unset_source_[index_of(id)]);
    }
    if (node.op.needs_host()) in_state = source;
    for (const TensorId id : node.outputs) unset_source_[index_of(id)] = source;
  }
  is_traced_ = true;
}

void Subgraph::invoke() {
  check_allocated();
  has_results_ = false;
  if (!is_bound_) bind_memory();
  if (!is_traced_) trace_unset_inputs();
  execution_->run();
  for (const int index : copied_results_) deliver(index, loans_.at(index));
  has_results_ = true;
}

void Subgraph::deliver(int index, std::span<std::byte> memory) {
  const Tensor& value = execution_->impl().read(TensorId{index});
  if (value.bytes().size() > memory.size()) {
    fail(ErrorCode::invalid_input, "{} came out as {}, which takes {} bytes, and was given {}",
         describe(index), to_string(value.info()), value.bytes().size(), memory.size());
  }
  move_bytes(value.bytes(), memory);
}

void Subgraph::check_result(int index) const {
  if (tensor(index).type == StoredTensor::kResource) {
    fail(ErrorCode::invalid_argument, "{} is a variable's handle, which only operators read",
         describe(index));
  }
  if (!has_results_) {
    fail(ErrorCode::invalid_argument, "{} has no value for the present inputs; call invoke() first",
         describe(index));
  }
  if (const int source = unset_source_[static_cast<size_t>(index)]; source >= 0) {
    fail(ErrorCode::invalid_argument, "{} has no meaningful value: the input {} was never set",
         describe(index), describe(source));
  }
}

Value Subgraph::read(int index) {
  if (is_constant(index)) {
    return model_.module().graphs[number_].tensor(TensorId{index}).constant.load();
  }
  if (tensor(index).is_variable) return view_of(&variable(index));
  check_allocated();
  if (const auto input = inputs_.find(index); input != inputs_.end()) {
    if (!input->second.is_set) {
      fail(ErrorCode::invalid_argument, "{} is an input that was never set", describe(index));
    }
    return std::make_shared<const Tensor>(Tensor::borrow(info(index), memory_of(index)));
  }
  check_result(index);
  try {
    return view_of(&execution_->impl().read(TensorId{index}));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
    fail(ErrorCode::unsupported, "{} is no output, and the run did not keep it", describe(index));
  }
}

}  // namespace ferrule::lite
