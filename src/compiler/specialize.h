// Choosing a model's graph, and giving it the caller's shapes.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ferrule/model.h"
#include "graph/graph.h"

namespace ferrule {

/// An empty name gives the main graph, with its tensors' own names.
Signature choose_signature(const Module& module, const std::string& name);
/// A copy of `graph` with the signature's order of inputs and outputs.
std::shared_ptr<const Graph> with_ports(const Graph& graph, const Signature& signature);

/// The shapes of the graph's inputs, with `changes` applied. A key is an input's name or position.
std::vector<Shape> input_shapes(const Graph& graph, const Signature& signature,
                                const std::map<std::string, Shape>& changes);
std::vector<TensorSpec> specs_of(const Graph& graph, const std::vector<Signature::Port>& ports);
/// The inputs that a program compiled with `options` would have, without compiling it.
std::vector<TensorSpec> input_specs(const Model& model, const CompileOptions& options);
/// `program`, resized to each of `inputs` whose shape differs from the program's on free axes only.
Program for_inputs(const Program& program, std::span<const Tensor> inputs);
/// Whether `shape` differs from the tensor's only on axes that the file's format lets a caller set.
bool fits_free_axes(const TensorDef& tensor, const Shape& shape) noexcept;

/// A copy of a validated graph with these input shapes. Throws, naming the operator, when they do
/// not fit.
std::shared_ptr<const Graph> resize_graph(const Module& module, const Graph& graph,
                                          const std::vector<Shape>& inputs);
/// resize_graph() for the entry graph, whose shapes come from the caller. It also throws at shapes
/// that pass inference but change what the model means. Returns `graph` itself if it already has
/// these shapes and nothing is left to infer.
std::shared_ptr<const Graph> resize_entry(const Module& module, std::shared_ptr<const Graph> graph,
                                          const std::vector<Shape>& inputs);

}  // namespace ferrule
