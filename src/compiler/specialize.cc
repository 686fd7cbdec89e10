#include "compiler/specialize.h"

#include <algorithm>
#include <string>

#include "base/fail.h"
#include "compiler/program_impl.h"
#include "graph/calls.h"
#include "graph/run_node.h"
#include "graph/validate.h"
#include "ops/linear/matmul.h"
#include "ops/movement/reshape.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/resize_image.h"
#include "tensor/parse.h"

namespace ferrule {
namespace {

using Ports = std::vector<Signature::Port>;

Ports own_ports(const Graph& graph, const std::vector<TensorId>& ids) {
  Ports ports;
  for (const TensorId id : ids) ports.push_back({graph.tensor(id).name, id});
  return ports;
}

std::vector<TensorId> tensors_of(const Ports& ports) {
  std::vector<TensorId> ids;
  for (const Signature::Port& port : ports) ids.push_back(port.tensor);
  return ids;
}

/// Why `node` means something else in the resized graph; empty if it does not.
std::string changed_meaning(const Graph& before, const Graph& after, const Node& node) {
  const bool convolves = node.op.is<ops::Conv, ops::DepthwiseConv>();
  if (!(convolves || node.op.is<ops::Reshape, ops::FullyConnected, ops::ResizeImage>()) ||
      is_dynamic(after, node) || is_dynamic(before, node)) {
    return {};
  }
  const Shape& old_input = before.info(node.inputs[0]).shape;
  const Shape& input = after.info(node.inputs[0]).shape;
  const Shape& old_output = before.info(node.outputs[0]).shape;
  const Shape& output = after.info(node.outputs[0]).shape;
  if (input.rank() == 0 || input.rank() != old_input.rank() || output.rank() == 0 ||
      old_output.rank() == 0) {
    return {};
  }
  if (convolves) return input[3] == old_input[3] ? "" : "its filters are for other channels";
  if (node.op.is<ops::ResizeImage>()) {
    // A model that starts by resizing its input is meant for any size.
    const bool is_fixed = node.inputs.size() > 1 &&
                          after.tensor(node.inputs[1]).constant != nullptr &&
                          std::ranges::count(after.inputs, node.inputs[0]) == 0;
    const bool changed = input[1] != old_input[1] || input[2] != old_input[2];
    return is_fixed && changed ? "its output size is fixed in the file" : "";
  }
  const bool breaks_batch = old_input[0] == old_output[0] && input[0] != output[0];
  return breaks_batch ? "it would no longer give one result for each item of the batch" : "";
}

void check_meaning(const Graph& before, const Graph& after) {
  for (const Node& node : after.nodes) {
    const std::string change = changed_meaning(before, after, node);
    if (change.empty()) continue;
    const auto mapping = [&](const Graph& graph) {
      return fmt::format("{} into {}", to_string(graph.info(node.inputs[0]).shape),
                         to_string(graph.info(node.outputs[0]).shape));
    };
    throw Error(ErrorCode::invalid_input,
                fmt::format("{}: {}: it turns {}, and with the file's shapes {}; convert the model "
                            "for the shape that you need",
                            describe_operator(after, node.source_op), change, mapping(after),
                            mapping(before)),
                node.source_op);
  }
}

[[noreturn]] void refuse_shape(const Graph& graph, TensorId input, const Shape& shape) {
  const int rank = graph.info(input).shape.rank();
  const std::string reason =
      shape.rank() != rank
          ? fmt::format("the file allows {}, with {} axes",
                        to_string(make_spec(graph, input).shape_signature), rank)
          : fmt::format(
                "the file allows {}, where only -1 is free; export the model with those axes free",
                to_string(make_spec(graph, input).shape_signature));
  throw Error(ErrorCode::invalid_input,
              fmt::format("{} cannot have the shape {}: {}", describe_tensor(graph, input),
                          to_string(shape), reason),
              std::nullopt, graph.tensor(input).name);
}

}  // namespace

Signature choose_signature(const Module& module, const std::string& name) {
  if (name.empty()) {
    const Graph& main = module.graphs.front();
    return {{}, 0, own_ports(main, main.inputs), own_ports(main, main.outputs)};
  }
  const auto found = std::ranges::find(module.signatures, name, &Signature::name);
  if (found == module.signatures.end()) {
    fail(ErrorCode::invalid_argument, "the model has no signature called {}; it has {}",
         quote(name), list_names(module.signatures));
  }
  return *found;
}

std::shared_ptr<const Graph> with_ports(const Graph& graph, const Signature& signature) {
  auto changed = std::make_shared<Graph>(graph);
  changed->inputs = tensors_of(signature.inputs);
  changed->outputs = tensors_of(signature.outputs);
  return changed;
}

std::vector<Shape> input_shapes(const Graph& graph, const Signature& signature,
                                const std::map<std::string, Shape>& changes) {
  std::vector<Shape> shapes;
  shapes.reserve(graph.inputs.size());
  for (const TensorId id : graph.inputs) shapes.push_back(graph.info(id).shape);
  for (const auto& [name, shape] : changes) {
    const auto port = std::ranges::find(signature.inputs, name, &Signature::Port::name);
    // Names can be empty or repeated, so a number stands for a position.
    const size_t position = port != signature.inputs.end()
                                ? static_cast<size_t>(port - signature.inputs.begin())
                                : parse_number<size_t>(name).value_or(SIZE_MAX);
    if (position >= shapes.size()) {
      fail(ErrorCode::invalid_argument, "the model has no input called {}; it has {}", quote(name),
           list_names(signature.inputs));
    }
    shapes[position] = shape;
  }
  return shapes;
}

std::vector<TensorSpec> specs_of(const Graph& graph, const std::vector<Signature::Port>& ports) {
  std::vector<TensorSpec> specs;
  for (const Signature::Port& port : ports) {
    specs.emplace_back(make_spec(graph, port.tensor)).name = port.name;
  }
  return specs;
}

std::vector<TensorSpec> input_specs(const Model& model, const CompileOptions& options) {
  const Signature signature = choose_signature(model.module(), options.signature);
  const auto graph = with_ports(model.module().graphs[signature.graph], signature);
  return specs_of(
      *resize_entry(model.module(), graph, input_shapes(*graph, signature, options.shapes)),
      signature.inputs);
}

Program for_inputs(const Program& program, std::span<const Tensor> inputs) {
  const Graph& graph = program.impl().source_graph();
  std::vector<Shape> shapes;
  bool is_changed = false;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const TensorDef& input = graph.tensor(graph.inputs[i]);
    const bool follows = i < inputs.size() && fits_free_axes(input, inputs[i].shape());
    shapes.push_back(follows ? inputs[i].shape() : input.info.shape);
    is_changed |= shapes.back() != input.info.shape;
  }
  return is_changed ? Program(std::make_shared<const ProgramImpl>(program.impl(), shapes))
                    : program;
}

bool fits_free_axes(const TensorDef& tensor, const Shape& shape) noexcept {
  if (tensor.free_axes == kAnyShape) return true;
  if (shape.rank() != tensor.info.shape.rank()) return false;
  if ((tensor.free_axes & kResizableInput) != 0) return true;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != tensor.info.shape[axis] && (tensor.free_axes >> axis & 1U) == 0)
      return false;
  }
  return true;
}

std::shared_ptr<const Graph> resize_graph(const Module& module, const Graph& graph,
                                          const std::vector<Shape>& inputs) {
  auto resized = std::make_shared<Graph>(graph);
  for (size_t i = 0; i < inputs.size(); ++i)
    resized->tensor(graph.inputs[i]).info.shape = inputs[i];
  CallShapes calls(module);
  infer_shapes(*resized, &calls);
  return resized;
}

std::shared_ptr<const Graph> resize_entry(const Module& module, std::shared_ptr<const Graph> graph,
                                          const std::vector<Shape>& inputs) {
  bool is_unchanged = true;
  bool fits_declared = true;
  bool has_placeholders = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorDef& input = graph->tensor(graph->inputs[i]);
    is_unchanged &= input.info.shape == inputs[i];
    fits_declared &= fits_free_axes(input, inputs[i]);
    if (!fits_declared && has_fixed_input_dimensions(module))
      refuse_shape(*graph, graph->inputs[i], inputs[i]);
    has_placeholders |= has_placeholder_shape(input);
  }
  if (is_unchanged && (!has_placeholders || has_fixed_input_dimensions(module))) return graph;
  std::shared_ptr<const Graph> resized;
  try {
    resized = resize_graph(module, *graph, inputs);
  } catch (const Error& error) {
    if (!is_unchanged) throw;
    throw Error(
        error.code(),
        fmt::format("{}. The file leaves its inputs' sizes free: give their shapes", error.what()),
        error.op(), error.tensor());
  }
  if (!fits_declared && !has_placeholders) check_meaning(*graph, *resized);
  return resized;
}

}  // namespace ferrule
