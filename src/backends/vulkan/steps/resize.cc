// Steps that read each output row and column from the input positions that a table lists: resizing,
// mirrored padding, and gathering by constant indices.
#include <algorithm>
#include <bit>

#include "backends/vulkan/steps/step_maker.h"
#include "base/arithmetic.h"
#include "ops/movement/common.h"
#include "ops/movement/gather.h"
#include "ops/movement/pad.h"
#include "ops/spatial/resize_image.h"

namespace ferrule::vulkan {
namespace {

/// An entry of the table that resize.comp reads.
struct alignas(16) Source {
  int32_t lower = 0;
  int32_t upper = 0;
  int32_t weight = 0;
  int32_t unused = 0;
};

struct Resampling {
  /// The input, seen as NHWC.
  Shape image;
  /// For the rows, then for the columns.
  std::vector<Source> sources;
  int64_t rows = 0;
  bool blends = false;
};

template <typename Weight>
Source source_of(const ops::Neighbours<Weight>& pair) {
  return {narrow(pair.lower), narrow(pair.upper), std::bit_cast<int32_t>(pair.upper_weight)};
}

Resampling plan_resize(const ops::ResizeImage& resize, const TensorInfo& input,
                       const Shape& output) {
  Resampling plan{input.shape, {}, output[1], resize.kind == ops::ResizeKind::bilinear};
  for (const int along : {1, 2}) {
    const ops::AxisMapping axis = resize.axis(input.shape, output, along);
    for (int64_t position = 0; position < output[along]; ++position) {
      if (!plan.blends) {
        plan.sources.push_back({narrow(axis.nearest(position))});
      } else if (input.dtype == DType::float32) {
        plan.sources.push_back(source_of(axis.neighbours(position)));
      } else {
        plan.sources.push_back(source_of(axis.fixed_neighbours(position)));
      }
    }
  }
  return plan;
}

Resampling plan_mirror(const Graph& graph, const Node& node) {
  const Shape& image = graph.info(node.inputs[0]).shape;
  const Shape& output = graph.info(node.outputs[0]).shape;
  const std::vector<int64_t> amounts = constant_integers(graph, node, 1);
  const int64_t edge = node.op.get<ops::MirrorPad>().repeats_edge ? 1 : 0;
  Resampling plan{image, {}, output[1]};
  for (const int along : {1, 2}) {
    const int64_t last = image[along] - 1;
    for (int64_t position = 0; position < output[along]; ++position) {
      int64_t source = position - amounts[size_t{2} * along];
      if (source < 0) source = -source - edge;
      if (source > last) source = 2 * last + edge - source;
      plan.sources.push_back({narrow(source)});
    }
  }
  return plan;
}

int gathered_axis(const Graph& graph, const Node& node) {
  const int rank = graph.info(node.inputs[0]).shape.rank();
  return narrow(ops::movement::wrap_axis(node.op.get<ops::Gather>().axis, rank));
}

Resampling plan_gather(const Graph& graph, const Node& node) {
  const Shape& shape = graph.info(node.inputs[0]).shape;
  const int axis = gathered_axis(graph, node);
  Resampling plan{{shape.product(0, axis), shape[axis], 1, shape.product(axis + 1, shape.rank())}};
  for (const int64_t index : constant_integers(graph, node, 1)) {
    plan.sources.push_back({narrow(index)});
  }
  plan.rows = std::ssize(plan.sources);
  plan.sources.emplace_back();
  return plan;
}

Refusal refuse_gather(const Candidate& candidate) {
  const DType index_type = candidate.input(1).dtype;
  if (candidate.node.op.get<ops::Gather>().batch_dims != 0 ||
      (index_type != DType::int32 && index_type != DType::int64)) {
    return "no shader takes its kind of indices";
  }
  const int64_t dimension =
      candidate.input(0).shape[gathered_axis(candidate.graph, candidate.node)];
  const std::vector<int64_t> indices = constant_integers(candidate.graph, candidate.node, 1);
  if (std::ranges::any_of(indices,
                          [&](int64_t index) { return index < 0 || index >= dimension; })) {
    return "an index lies outside its axis";
  }
  return std::nullopt;
}

Refusal refuse_resampling(const Candidate& candidate) {
  const Op& op = candidate.node.op;
  const Shape& from = candidate.input(0).shape;
  const Shape& to = candidate.output().shape;
  if (!host_format(candidate.output().dtype)) return candidate.refuse_types();
  if (!candidate.has_constants_from(1)) {
    return "the positions that it reads are known only at run time";
  }
  if (!op.is<ops::Gather>() && (from.rank() != 4 || from[0] != to[0] || from[3] != to[3])) {
    return "it changes more than an image's height and width";
  }
  const int64_t entries =
      op.is<ops::Gather>() ? candidate.input(1).shape.element_count() + 1 : to[1] + to[2];
  if (static_cast<size_t>(entries) * sizeof(Source) > candidate.largest_binding) {
    return "its table of positions is too large to bind";
  }
  if (op.is<ops::Gather>()) return refuse_gather(candidate);
  // The bits of a uint8 blend depend on a rounding mode that Vulkan does not fix.
  const auto* resize = op.as<ops::ResizeImage>();
  const DType dtype = candidate.output().dtype;
  if (resize != nullptr && resize->kind != ops::ResizeKind::nearest && dtype != DType::float32 &&
      dtype != DType::int8) {
    return candidate.refuse_types();
  }
  return std::nullopt;
}

Resampling plan_of(const Graph& graph, const Node& node) {
  if (const auto* resize = node.op.as<ops::ResizeImage>()) {
    return plan_resize(*resize, graph.info(node.inputs[0]), graph.info(node.outputs[0]).shape);
  }
  return node.op.is<ops::Gather>() ? plan_gather(graph, node) : plan_mirror(graph, node);
}

std::string make_resampling(StepBuilder& builder, const Node& node) {
  const Resampling plan = plan_of(builder.graph(), node);
  const ResizeParameters p{.images = narrow(plan.image[0]),
                           .height = narrow(plan.image[1]),
                           .width = narrow(plan.image[2]),
                           .out_height = narrow(plan.rows),
                           .out_width = narrow(std::ssize(plan.sources) - plan.rows),
                           .channels = narrow(plan.image[3])};
  builder.dispatch(
      {Shader::resize,
       plan.blends && builder.info(node.outputs[0]).dtype != DType::float32,
       {flag(p.channels % 4 == 0), flag(plan.blends)},
       {builder.output(node.outputs[0]), builder.input(node.inputs[0]),
        builder.table(bytes_of(plan.sources))},
       parameter_bytes(p),
       groups_for(int64_t{p.images} * p.out_height * p.out_width * divide_up(p.channels, 4))});
  return plan.blends ? "bilinear" : "gather";
}

}  // namespace

const StepMaker kResamplings = {
    [](const Op& op) { return op.is<ops::ResizeImage, ops::MirrorPad, ops::Gather>(); },
    refuse_resampling, make_resampling};

}  // namespace ferrule::vulkan
