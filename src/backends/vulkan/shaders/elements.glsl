// The main function of a shader that defines compute() for one element, at these positions in its
// inputs. An invocation stores one quad of the result.
#include "wide.glsl"
PARAMETERS(ElementParameters);
#include "loops.glsl"

Wide compute(ivec3 at);

void main() {
  const int first = 4 * global_index();
  if (first >= p.loops.count) return;
  uvec4 low = uvec4(0);
  uvec4 high = uvec4(0);
  [[dont_unroll]] for (int i = first; i < first + 4; ++i) {
    ivec3 at;
    locate(min(i, p.loops.count - 1), at);
    const Wide result = compute(at);
    low = uvec4(low.yzw, result.x);
    high = uvec4(high.yzw, result.y);
  }
  if (out_format == kLong) {
    store_quad(2 * first, uvec4(low.x, high.x, low.y, high.y));
    store_quad(2 * first + 4, uvec4(low.z, high.z, low.w, high.w));
  } else {
    store_quad(first, low);
  }
}
