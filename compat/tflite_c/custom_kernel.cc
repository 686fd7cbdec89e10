#include "tflite_c/custom_kernel.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "compiler/load.h"
#include "graph/graph.h"
#include "ops/control/custom.h"
#include "tflite_c/held_tensor.h"

namespace ferrule::compat::tflite_c {
namespace {

/// One use of an operator. Its code sees a graph of that one node, whose tensors are its inputs,
/// its outputs, and then the temporaries that it adds.
class CustomKernel {
 public:
  CustomKernel(KernelCode code, const Graph& graph, const Node& node, const Reporter& reporter,
               int threads)
      : code_(std::move(code)), reporter_(reporter) {
    constexpr size_t kMostTemporaries = 64;
    tensors_.resize(node.inputs.size() + node.outputs.size() + kMostTemporaries);
    context_.known = {.tensors = tensors_.data(),
                      .subgraph = this,
                      .resize_tensor = resize_tensor,
                      .report_error = report_error,
                      .add_tensors = add_tensors,
                      .threads = threads};
    inputs_ = add_operands(graph, node.inputs);
    outputs_ = add_operands(graph, node.outputs);
    for (const TensorId id : node.outputs) results_.push_back(graph.info(id));
    const std::span<const std::byte> options = node.op.get<ops::Custom>().options;
    options_.assign(reinterpret_cast<const char*>(options.data()), options.size());
    node_.known = {.inputs = inputs_.get(),
                   .outputs = outputs_.get(),
                   .intermediates = none_.get(),
                   .temporaries = litert::make_array<int32_t>({}).release(),
                   .custom_options = reinterpret_cast<const uint8_t*>(options_.data()),
                   .custom_options_size = static_cast<int>(options_.size())};
    if (code_.create)
      node_.known.kernel = code_.create(context(), options_.data(), options_.size());
  }
  CustomKernel(const CustomKernel&) = delete;
  CustomKernel& operator=(const CustomKernel&) = delete;

  ~CustomKernel() {
    if (code_.destroy && node_.known.kernel != nullptr)
      code_.destroy(context(), node_.known.kernel);
    // The operator's code may have put an array of its own there.
    std::free(const_cast<litert::Ints*>(node_.known.temporaries));
  }

  static CustomKernel& owner_of(const litert::Context& context) noexcept {
    return *static_cast<CustomKernel*>(context.subgraph);
  }
  const Reporter& reporter() const noexcept { return reporter_; }

  std::vector<Tensor> compute(std::span<const Tensor> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (const int index = inputs_->values()[i]; index >= 0) show(inputs[i], held_at(index));
    }
    if (!is_prepared_) prepare();
    call(code_.invoke, "invoke");
    std::vector<Tensor> outputs;
    outputs.reserve(results_.size());
    for (size_t i = 0; i < results_.size(); ++i) {
      HeldTensor& held = held_at(outputs_->values()[i]);
      results_[i].shape = held.shape();
      if (held.tensor().type != type_of(results_[i].dtype) || held.tensor().data == nullptr) {
        fail(ErrorCode::invalid_argument, "its code gave output {} another type, or no memory", i);
      }
      outputs.push_back(Tensor::borrow(results_[i], held.bytes()));
    }
    return outputs;
  }

 private:
  /// LiteRT's structs go on past the members that Ferrule knows.
  template <typename Known>
  struct Padded {
    Known known{};
    std::array<void*, 32> rest{};
  };

  litert::Context* context() noexcept { return &context_.known; }
  HeldTensor& held_at(int index) { return held_[static_cast<size_t>(index)]; }

  int add_tensor(const TensorInfo& info) {
    if (held_.size() == tensors_.size()) {
      fail(ErrorCode::over_limit, "an operator cannot have over {} tensors", tensors_.size());
    }
    held_.emplace_back(tensors_[held_.size()], info, reporter_);
    return static_cast<int>(context_.known.tensor_count++);
  }

  litert::OwnedArray<int32_t> add_operands(const Graph& graph, const std::vector<TensorId>& ids) {
    std::vector<int32_t> indices;
    for (const TensorId id : ids) {
      indices.push_back(id == TensorId::none ? -1 : add_tensor(graph.info(id)));
      if (id == TensorId::none || !graph.tensor(id).constant) continue;
      held_.back().tensor().allocation = litert::Allocation::constant;
    }
    return litert::make_array<int32_t>(indices);
  }

  void show(const Tensor& input, HeldTensor& held) {
    if (held.shape() != input.shape()) is_prepared_ = false;
    held.set_shape(input.shape());
    held.tensor().data = const_cast<std::byte*>(input.bytes().data());
  }

  /// An output that the code does not resize keeps the file's shape.
  void prepare() {
    call(code_.prepare, "prepare");
    for (const int index : outputs_->values()) held_at(index).use_own_memory();
    is_prepared_ = true;
  }

  void call(const std::function<Status(litert::Context*, litert::Node*)>& function,
            const char* name) {
    if (!function || function(context(), &node_.known) == Status::ok) return;
    fail(ErrorCode::invalid_input, "its {} function failed", name);
  }

  static Status resize_tensor(litert::Context* context, litert::Tensor* tensor,
                              litert::Ints* dimensions) noexcept {
    CustomKernel& self = owner_of(*context);
    return self.reporter_.status_of([&] {
      HeldTensor& held = self.held_.at(static_cast<size_t>(tensor - self.tensors_.data()));
      if (dimensions != tensor->dimensions) {
        held.set_dimensions(litert::OwnedArray<int32_t>(dimensions));
      }
      held.use_own_memory();
    });
  }

  static Status add_tensors(litert::Context* context, int count, int* first) noexcept {
    CustomKernel& self = owner_of(*context);
    if (first != nullptr) *first = static_cast<int>(context->tensor_count);
    return self.reporter_.status_of([&] {
      for (int i = 0; i < count; ++i) self.add_tensor({DType::float32, {0}});
    });
  }

  static void report_error(litert::Context* context, const char* format, ...) noexcept {
    va_list arguments;
    va_start(arguments, format);
    owner_of(*context).reporter_.report_list(format, arguments);
    va_end(arguments);
  }

  KernelCode code_;
  Reporter reporter_;
  std::string options_;
  std::vector<litert::Tensor> tensors_;
  std::deque<HeldTensor> held_;
  std::vector<TensorInfo> results_;
  litert::OwnedArray<int32_t> inputs_;
  litert::OwnedArray<int32_t> outputs_;
  litert::OwnedArray<int32_t> none_ = litert::make_array<int32_t>({});
  Padded<litert::Context> context_;
  Padded<litert::Node> node_;
  bool is_prepared_ = false;
};

/// Stands for an operator's code while the model loads. The importer shares a CustomOperator among
/// all uses of a name, while LiteRT's kernels have state for each use.
struct Placeholder {
  const KernelCode* code;

  std::vector<Tensor> operator()(std::span<const Tensor> /*inputs*/,
                                 std::span<const std::byte> /*options*/) const {
    fail(ErrorCode::unsupported, "its code cannot run while the model loads");
  }
};

}  // namespace

Model with_custom_kernels(const Model& model, const std::map<std::string, KernelCode>& operators,
                          const Reporter& reporter, int threads) {
  LoadOptions options;
  for (const auto& [name, code] : operators) options.custom_operators[name] = {Placeholder{&code}};
  auto module = std::make_shared<Module>(reload_model(model, options).module());
  for (Graph& graph : module->graphs) {
    for (Node& node : graph.nodes) {
      const auto* custom = node.op.as<ops::Custom>();
      if (custom == nullptr) continue;
      const auto kernel = std::make_shared<CustomKernel>(
          *custom->code->compute.target<Placeholder>()->code, graph, node, reporter, threads);
      const auto compute = [kernel](std::span<const Tensor> inputs, std::span<const std::byte>) {
        return kernel->compute(inputs);
      };
      node.op = ops::Custom{std::make_shared<const CustomOperator>(CustomOperator{compute}),
                            custom->options};
    }
  }
  return Model(std::move(module));
}

const Reporter& reporter_of(const litert::Context& context) noexcept {
  return CustomKernel::owner_of(context).reporter();
}

}  // namespace ferrule::compat::tflite_c
