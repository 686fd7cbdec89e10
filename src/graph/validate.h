#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace ferrule {

class CallShapes;

/// A file stores 1 for a free dimension. As a batch that always works; as an image's height it may
/// not, so validate() leaves the shapes that follow from it to infer_shapes().
inline bool has_placeholder_shape(const TensorDef& input) noexcept { return input.free_axes > 1; }

/// The `free_axes` of an input whose rank the file leaves free too.
inline constexpr uint32_t kAnyShape = ~uint32_t{0};

/// Whether the graphs were lowered for just the dimensions that the file's inputs fix, which a
/// caller then cannot change. Where the placeholders for the others do not fit, what follows is
/// dynamic.
inline bool has_binding_shapes(const Module& module) noexcept {
  return module.format == "onnx" || module.format == "paddle";
}

/// Checks every graph that can run (indices, constants, quantization, order, each node's operands)
/// and replaces the declared shapes of results by inferred ones. Throws `invalid_model` at the
/// first fault, and returns the operators that are valid but cannot run.
std::vector<UnsupportedOperator> validate(Module& module);

/// Infers the shapes of a validated graph again, after those of its inputs changed. Throws, naming
/// the operator, when they do not fit.
void infer_shapes(Graph& graph, CallShapes* calls = nullptr);

/// Throws one `unsupported` error that lists `operators`, unless there are none.
void refuse_unsupported(std::span<const UnsupportedOperator> operators);

}  // namespace ferrule
