// What the backend does for each operator family: a refusal, which says why a node has no kernel,
// and a builder, which makes the step that starts from a node that was not refused.
#pragma once

#include <optional>
#include <string>

#include "backends/cpu/core/step_builder.h"

namespace ferrule::cpu {

using Refusal = std::optional<std::string>;

/// Conv and FullyConnected.
Refusal refuse_convolution(const Graph& graph, const Node& node);
Step lower_convolution(StepBuilder& builder, NodeId id);

/// Conv and FullyConnected with int8 weights on floats.
Refusal refuse_dynamic_range(const Graph& graph, const Node& node);
Step lower_dynamic_range(StepBuilder& builder, NodeId id);

/// Conv and FullyConnected on int16 values.
Refusal refuse_int16(const Graph& graph, const Node& node);
Step lower_int16(StepBuilder& builder, NodeId id);

Refusal refuse_depthwise(const Graph& graph, const Node& node);
Step lower_depthwise(StepBuilder& builder, NodeId id);

Refusal refuse_transpose_convolution(const Graph& graph, const Node& node);
Step lower_transpose_convolution(StepBuilder& builder, NodeId id);

/// BatchMatMul, and the attention that starts with one.
Refusal refuse_matmul(const Graph& graph, const Node& node);
Step lower_matmul(StepBuilder& builder, NodeId id);

Refusal refuse_recurrent(const Graph& graph, const Node& node);
Step lower_recurrent(StepBuilder& builder, NodeId id);

Refusal refuse_recurrence(const Graph& graph, const Node& node);
Step lower_recurrence(StepBuilder& builder, NodeId id);

Refusal refuse_fourier(const Graph& graph, const Node& node);
Step lower_fourier(StepBuilder& builder, NodeId id);

/// Pool and Reduce.
Refusal refuse_pool(const Graph& graph, const Node& node);
Step lower_pool(StepBuilder& builder, NodeId id);

/// Float Softmax, LogSoftmax, and Reduce over the last axis. None that passes this test is refused.
bool works_on_rows(const Graph& graph, const Node& node);
Step lower_rows(StepBuilder& builder, NodeId id);

/// Bilinear ResizeImage.
Refusal refuse_resize(const Graph& graph, const Node& node);
Step lower_resize(StepBuilder& builder, NodeId id);

/// Any other Softmax.
Refusal refuse_softmax(const Graph& graph, const Node& node);
Step lower_softmax(StepBuilder& builder, NodeId id);

/// Unary, Binary and Convert.
Refusal refuse_elementwise(const Graph& graph, const Node& node);
Step lower_elementwise(StepBuilder& builder, NodeId id);

Refusal refuse_select(const Graph& graph, const Node& node);
Step lower_select(StepBuilder& builder, NodeId id);

/// The families that only move elements. None is refused.
Step lower_movement(StepBuilder& builder, NodeId id);
/// The one among them that is a Transpose by a constant, and is not empty.
Step lower_transpose(StepBuilder& builder, NodeId id);

}  // namespace ferrule::cpu
