#include "ops/movement/blocks.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/movement/common.h"

namespace ferrule::ops {
namespace {

using movement::CopyAxis;

constexpr size_t kBlocks = 1;
constexpr size_t kPadding = 2;

int64_t divided_dimension(int64_t dimension, int64_t divisor, int axis) {
  if (dimension % divisor != 0) {
    fail(ErrorCode::invalid_model, "the dimension {} of axis {} is not a multiple of {}", dimension,
         axis, divisor);
  }
  return dimension / divisor;
}

/// Runs a copy that is described from the spatial tensor to the other, or else its inverse.
void copy_either_way(const EvalContext& context, bool inverse, int64_t to, int64_t from,
                     std::span<CopyAxis> loops) noexcept {
  if (inverse) {
    std::swap(to, from);
    for (CopyAxis& loop : loops) std::swap(loop.to_stride, loop.from_stride);
  }
  const DType dtype = context.output().dtype;
  movement::copy_strided(movement::element_at(context.output_data[0], to, dtype),
                         movement::element_at(context.input_data[0], from, dtype), loops, dtype);
}

/// Copies the batch that holds one `position` within the blocks, counted in row-major order.
void copy_batch(const EvalContext& context, bool inverse, int64_t position) noexcept {
  const Shape& space = inverse ? context.output().shape : context.input(0).shape;
  const Shape& batches = inverse ? context.input(0).shape : context.output().shape;
  const Index space_strides = space.strides();
  const Index batch_strides = batches.strides();
  std::array<CopyAxis, kMaxRank> loops;
  for (int axis = 0; axis < space.rank(); ++axis) {
    loops[axis] = {space[axis], batch_strides[axis], space_strides[axis]};
  }
  int64_t to = position * space[0] * batch_strides[0];
  int64_t from = 0;
  for (auto axis = static_cast<int>(context.input(kBlocks).shape.element_count()); axis > 0;
       --axis) {
    const int64_t block = context.integer(kBlocks, axis - 1);
    // Index i of the batch stands for index origin + i * block of the space.
    const int64_t origin = position % block - context.integer(kPadding, 2 * (axis - 1));
    position /= block;
    const int64_t first = divide_up(std::max<int64_t>(-origin, 0), block);
    const int64_t last = divide_up(std::max<int64_t>(space[axis] - origin, 0), block);
    if (last <= first) return;
    loops[axis] = {last - first, batch_strides[axis], block * space_strides[axis]};
    to += first * batch_strides[axis];
    from += (origin + first * block) * space_strides[axis];
  }
  copy_either_way(context, inverse, to, from, loops);
}

}  // namespace

void SpaceToDepth::list_attributes(Attributes& list) const {
  list.add("block", block);
  list.add("inverse", inverse);
}

void SpaceToDepth::infer(InferContext& context) const {
  context.expect_operands(1);
  movement::expect_same_type(context);
  const Shape& image = context.input(0).shape;
  if (image.rank() != 4 || block < 1) {
    fail(ErrorCode::invalid_model,
         "it takes an image [N, H, W, C] and a block size of at least 1, and has size {}", block);
  }
  Index dimensions = image.extents();
  for (const int axis : {1, 2, 3}) {
    const int64_t factor = axis == 3 ? int64_t{block} * block : block;
    const bool grows = inverse == (axis != 3);
    dimensions[axis] = grows ? movement::scaled_dimension(image[axis], factor)
                             : divided_dimension(image[axis], factor, axis);
  }
  context.output_shapes[0] = Shape(dimensions);
}

Status SpaceToDepth::evaluate(const EvalContext& context) const noexcept {
  const Shape& deep = inverse ? context.input(0).shape : context.output().shape;
  if (deep.element_count() == 0) return {};
  const int64_t width = deep[2];
  const int64_t depth = deep[3];
  const int64_t run = depth / block;  // One row of a square.
  std::array loops = {CopyAxis{deep[0] * deep[1], width * depth, width * depth},
                      CopyAxis{block, run, width * run}, CopyAxis{width, depth, run},
                      CopyAxis{run, 1, 1}};
  copy_either_way(context, inverse, 0, 0, loops);
  return {};
}

void SpaceToBatch::list_attributes(Attributes& list) const { list.add("inverse", inverse); }

void SpaceToBatch::infer(InferContext& context) const {
  context.expect_operands(3);
  movement::expect_same_type(context);
  movement::expect_one_zero(context);
  Index dimensions = context.input(0).shape.extents();
  const int count = movement::expect_axis_list(context, kBlocks);
  if (count >= dimensions.rank()) {
    fail(ErrorCode::invalid_model, "its {} block sizes need data of a higher rank", count);
  }
  movement::expect_integers(context, kPadding, 2 * count);
  const std::vector<int64_t> blocks = context.known_integers(kBlocks);
  const std::vector<int64_t> padding = context.known_integers(kPadding);
  for (int axis = 1; axis <= count; ++axis) {
    const int64_t block = blocks[axis - 1];
    const int64_t before = padding[2 * axis - 2];
    const int64_t after = padding[2 * axis - 1];
    if (block < 1 || std::min(before, after) < 0 || std::max(before, after) > Shape::kMaxElements) {
      fail(ErrorCode::invalid_model, "axis {} cannot have blocks of {} with padding of {} and {}",
           axis, block, before, after);
    }
    if (inverse) {
      dimensions[0] = divided_dimension(dimensions[0], block, 0);
      dimensions[axis] = movement::scaled_dimension(dimensions[axis], block) - before - after;
    } else {
      dimensions[0] = movement::scaled_dimension(dimensions[0], block);
      dimensions[axis] = divided_dimension(dimensions[axis] + before + after, block, axis);
    }
  }
  context.output_shapes[0] = Shape(dimensions);
}

Status SpaceToBatch::evaluate(const EvalContext& context) const noexcept {
  const Shape& space = inverse ? context.output().shape : context.input(0).shape;
  const Shape& batches = inverse ? context.input(0).shape : context.output().shape;
  if (!inverse && batches.element_count() > space.element_count()) movement::zero_output(context);
  if (space.element_count() == 0) return {};
  for (int64_t position = 0; position < batches[0] / space[0]; ++position) {
    copy_batch(context, inverse, position);
  }
  return {};
}

}  // namespace ferrule::ops
