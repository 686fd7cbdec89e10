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

/// The shapes of the graph's inputs, but for those that `changes` names.
std::vector<Shape> input_shapes(const Graph& graph, const Signature& signature,
                                const std::map<std::string, Shape>& changes);
std::vector<TensorSpec> specs_of(const Graph& graph, const std::vector<Signature::Port>& ports);
/// What a program compiled with `options` would take, without compiling it.
std::vector<TensorSpec> input_specs(const Model& model, const CompileOptions& options);
/// `program`, resized to those `inputs` that differ from its own on free axes only.
Program for_inputs(const Program& program, std::span<const Tensor> inputs);
/// Whether the file allows `shape` for the tensor, by leaving free the axes on which it differs.
bool fits_free_axes(const TensorDef& tensor, const Shape& shape) noexcept;

/// A copy of a validated graph with these input shapes. Throws, naming the operator, when they do
/// not fit.
std::shared_ptr<const Graph> resize_graph(const Module& module, const Graph& graph,
                                          const std::vector<Shape>& inputs);
/// Likewise for a graph that the caller runs, which is returned as it is if it has those shapes. It
/// also throws at shapes that would fit by accident, and change what the model means.
std::shared_ptr<const Graph> resize_entry(const Module& module, std::shared_ptr<const Graph> graph,
                                          const std::vector<Shape>& inputs);

}  // namespace ferrule
