// Max and average pooling. An invocation computes four channels of one pixel.
#version 450
#include "tensors.glsl"
#include "numbers.glsl"
PARAMETERS(PoolParameters);

layout(constant_id = 5) const bool ALIGNED = false;
layout(constant_id = 6) const int OPERATION = kAverage;
// A large window takes two passes. This is set in the second, whose input has a column for each
// output column, which the first pass has pooled along the rows.
layout(constant_id = 7) const bool ROWS_ARE_POOLED = false;

void main() {
  int index = global_index();
  const int channel = 4 * take(index, divide_up(p.channels, 4));
  const int pixel = index;
  const int column = take(index, p.slide.out_width);
  const int left = column * p.slide.stride_x - p.slide.pad_left;
  const int top = take(index, p.slide.out_height) * p.slide.stride_y - p.slide.pad_top;
  const int image = index;
  if (image >= p.images) return;

  const ivec2 first = max(ivec2(left, top), 0);
  const ivec2 last = min(ivec2(left + p.slide.kernel_width, top + p.slide.kernel_height),
                         ivec2(p.slide.width, p.slide.height));
  const int count = p.channels - channel;
  Quad result = OPERATION == kMaximum ? least() : Quad(0);
  const ivec2 columns = ROWS_ARE_POOLED ? ivec2(column, column + 1) : ivec2(first.x, last.x);
  const int width = ROWS_ARE_POOLED ? p.slide.out_width : p.slide.width;
  for (int y = first.y; y < last.y; ++y) {
    for (int x = columns.x; x < columns.y; ++x) {
      const int at = ((image * p.slide.height + y) * width + x) * p.channels + channel;
      const Quad value = from_bits(a_some(at, count, ALIGNED), 0);
      result = OPERATION == kMaximum ? larger(result, value) : plus(result, value);
    }
  }
  if (OPERATION == kAverage) result = average(result, (last.x - first.x) * (last.y - first.y));
  store_some(pixel * p.channels + channel, count, ALIGNED, to_bits(limit(result, p.limits)));
}
