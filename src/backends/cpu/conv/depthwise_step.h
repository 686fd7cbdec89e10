#pragma once

#include "backends/cpu/conv/gemm_convolution.h"

namespace ferrule::cpu {

/// The DepthwiseConv node that alone reads the result of `layer`, if the two are faster as one
/// step.
NodeId depthwise_to_fuse(const StepBuilder& builder, const Layer& layer);

/// Completes `step`, which already holds `producer`, with the node `depthwise`. The tensor between
/// the two, the largest of an inverted residual block, then exists only a few channels and rows at
/// a time.
void fuse_depthwise(StepBuilder& builder, GemmConvolution producer, NodeId depthwise, Step& step);

}  // namespace ferrule::cpu
