// Resizing, which reads each output row and column from the input positions that a table lists.
#include <algorithm>
#include <bit>

#include "backends/vulkan/steps/step_maker.h"
#include "base/arithmetic.h"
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

Refusal refuse_resize(const Candidate& candidate) {
  if (candidate.output().dtype == DType::int64 || !host_format(candidate.output().dtype)) {
    return candidate.refuse_types();
  }
  const Dims to = candidate.graph.dims(candidate.node.outputs[0]);
  if (!candidate.can_bind((to[1] + to[2]) * int64_t{sizeof(Source)})) {
    return "its table of positions is too large to bind";
  }
  if (!candidate.has_constants_from(1)) {
    return "the positions that it reads are known only at run time";
  }
  // The bits of a uint8 blend depend on a rounding mode that Vulkan does not fix.
  const auto& resize = candidate.node.op.get<ops::ResizeImage>();
  const DType dtype = candidate.output().dtype;
  if (resize.kind != ops::ResizeKind::nearest && dtype != DType::float32 && dtype != DType::int8) {
    return candidate.refuse_types();
  }
  return std::nullopt;
}

std::string make_resize(StepBuilder& builder, const Node& node) {
  const Resampling plan = plan_resize(node.op.get<ops::ResizeImage>(), builder.info(node.inputs[0]),
                                      builder.info(node.outputs[0]).shape);
  const ResizeParameters p{.images = narrow(plan.image[0]),
                           .height = narrow(plan.image[1]),
                           .width = narrow(plan.image[2]),
                           .out_height = narrow(plan.rows),
                           .out_width = narrow(std::ssize(plan.sources) - plan.rows),
                           .channels = narrow(plan.image[3])};
  builder.dispatch(
      {{"resize", plan.blends && builder.info(node.outputs[0]).dtype != DType::float32},
       {flag(builder.has_whole_quads(node.inputs[0])), flag(plan.blends)},
       {builder.output(node.outputs[0]), builder.input(node.inputs[0]),
        builder.table(bytes_of(plan.sources))},
       parameter_bytes(p),
       groups_for(int64_t{p.images} * p.out_height * p.out_width * divide_up(p.channels, 4)),
       plan.blends ? 4 : 1});
  return plan.blends ? "bilinear" : "nearest";
}

}  // namespace

const StepMaker kResizes = {[](const Op& op) { return op.is<ops::ResizeImage>(); }, refuse_resize,
                            make_resize};

}  // namespace ferrule::vulkan
