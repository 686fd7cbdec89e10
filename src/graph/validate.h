#pragma once

#include <span>
#include <vector>

#include "ferrule/error.h"
#include "graph/graph.h"

namespace ferrule {

class CallShapes;

/// A bit of TensorDef::free_axes above those of the axes, which every Paddle input has. The input
/// keeps its rank, but every dimension may change. The bits of the axes still say what the file
/// declares, which users see and which gives an image its size.
inline constexpr uint32_t kResizableInput = uint32_t{1} << 31;

/// Whether an axis other than the batch is free. A file stores 1 for a free dimension, which always
/// works as a batch size but may not as an image's height. So validate() leaves the shapes that
/// follow from such an input to infer_shapes().
inline bool has_placeholder_shape(const TensorDef& input) noexcept {
  return (input.free_axes & ~kResizableInput) > 1;
}

/// The `free_axes` of an input whose rank the file leaves free too.
inline constexpr uint32_t kAnyShape = ~uint32_t{0};

/// Whether the importer's lowering relies on the input dimensions that the file fixes, so that a
/// caller can change only the free ones. In such a module, a node that does not fit the
/// placeholders of the free dimensions gets dynamic outputs.
inline bool has_fixed_input_dimensions(const Module& module) noexcept {
  return module.format == "onnx" || module.format == "paddle";
}

/// Checks every graph that can run (indices, constants, quantization, order, each node's operands)
/// and replaces the declared shapes of results by inferred ones. Throws `invalid_model` at the
/// first fault, and returns the operators that are valid but cannot run.
std::vector<UnsupportedOperator> validate(Module& module);

/// Throws, naming the input, if it has been given a shape that is over a limit.
void check_input(const Graph& graph, TensorId id);

/// For an `error` in inferring a node of a validated graph, whose new shapes are thus at fault.
Error misfit_error(const Graph& graph, const Node& node, const Error& error);

/// Infers the shapes of a validated graph again, after those of its inputs changed. Throws, naming
/// the operator, when they do not fit.
void infer_shapes(Graph& graph, CallShapes* calls = nullptr);

/// Throws one `unsupported` error that lists `operators`, unless there are none.
void refuse_unsupported(std::span<const UnsupportedOperator> operators);

}  // namespace ferrule
