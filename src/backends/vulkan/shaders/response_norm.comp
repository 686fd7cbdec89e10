// Local response normalisation. An invocation computes one quad of the result.
#version 450
#include "tensors.glsl"
#include "numbers.glsl"
PARAMETERS(ResponseNormParameters);

void main() {
  const int first = 4 * global_index();
  if (first >= p.count) return;
  const ivec4 at = min(first + ivec4(0, 1, 2, 3), p.count - 1);
  const ivec4 channel = at % p.channels;
  vec4 squares = vec4(0);
  for (int offset = -p.radius; offset <= p.radius; ++offset) {
    const ivec4 reach = clamp(channel + offset, 0, p.channels - 1) - channel;
    const vec4 x = mix(vec4(0), uintBitsToFloat(a_gather(at + reach)), equal(reach, ivec4(offset)));
    squares = multiply_add(x, x, squares);
  }
  const vec4 factor = power(plus(vec4(p.bias), times(vec4(p.alpha), squares)), vec4(-p.beta));
  store_quad(first, to_bits(times(uintBitsToFloat(a_quad(first)), factor)));
}
