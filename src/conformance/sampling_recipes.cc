#include "conformance/recipes.h"
#include "ops/spatial/sample_points.h"

namespace ferrule::conformance {
namespace {

using ops::Interpolation;

Interpolation any_interpolation(Draft& d) {
  return d.pick({Interpolation::nearest, Interpolation::linear, Interpolation::cubic});
}

TensorId uniform_input(Draft& d, const Shape& shape, double low, double high) {
  return d.input(Tensor::generate<float>(shape, [&](const Index&) { return d.real(low, high); }));
}

void grid_sample(Draft& d) {
  using enum ops::GridBorder;
  const ops::GridSample op{any_interpolation(d), d.pick({zeros, edge, reflection}),
                           d.pick({ops::GridUnits::edges, ops::GridUnits::centres})};
  const bool is_volume = d.one_in(4);
  const Shape shape = is_volume ? Shape{2, 3, 4, 5, d.integer(1, 20)} : d.image_shape();
  const TensorId image = d.input(shape);
  const Shape grid = is_volume ? Shape{2, 2, 3, 7, 3} : Shape{shape[0], d.integer(1, 20), 13, 2};
  d.add_alike("grid sample", op, {image, uniform_input(d, grid, -1.3, 1.3)});
}

void roi_align(Draft& d) {
  const ops::RoiAlign op{.size = {d.integer(1, 7), d.integer(1, 7)},
                         .samples = d.pick({0, 2, 5}),
                         .half_pixel = d.one_in(2)};
  const Shape shape = d.image_shape();
  const TensorId image = d.input(shape);
  const int64_t count = d.integer(1, 6);
  const TensorId regions = uniform_input(d, {count, 4}, -3, 20);
  const auto any_image = [&](const Index&) { return d.integer(0, static_cast<int>(shape[0]) - 1); };
  d.add_alike("roi align", op,
              {image, regions, d.input(Tensor::generate<int64_t>({count}, any_image))});
}

void resize_axis(Draft& d) {
  const Shape shape = d.one_in(5) ? Shape{37, 150, 3} : d.any_shape(1, 4);
  const bool crops = d.one_in(4);
  const ops::ResizeAxis op{d.integer(0, shape.rank() - 1),
                           {.interpolation = any_interpolation(d),
                            .map = crops ? ops::SourceMap::crop : ops::SourceMap::half_pixel,
                            .antialias = d.one_in(2),
                            .outside_value = 3}};
  const TensorId data = d.input(shape);
  d.add_alike("resize axis", op,
              {data, d.integers({d.pick({2, d.integer(1, 40)})}), TensorId::none,
               crops ? uniform_input(d, {2}, -0.3, 1.3) : TensorId::none});
}

}  // namespace

std::vector<Recipe> sampling_recipes() {
  const std::vector numbers = {Numbers::real, Numbers::non_finite};
  return {{"grid_sample", numbers, grid_sample},
          {"roi_align", numbers, roi_align},
          {"resize_axis", numbers, resize_axis}};
}

}  // namespace ferrule::conformance
