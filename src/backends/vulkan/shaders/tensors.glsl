// Reading and writing tensors. Every shader has one result and up to three inputs, a, b and c,
// since four storage buffers are all that Vulkan promises. Only attention takes a fourth input.
//
// Buffers are words whatever they hold, so no device feature is needed. An element travels as 32
// bits: those of a float32, or an integer. Each tensor is padded to whole quads.
//
// Specialisation constants 0 to 4 are the formats. A shader's own start at 5.
#extension GL_EXT_control_flow_attributes : require
#ifdef SUBGROUPS
#extension GL_KHR_shader_subgroup_quad : require
#endif
#ifdef HALVES
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#ifdef DOT_PRODUCTS
#extension GL_EXT_spirv_intrinsics : require
#endif

#include "parameters.h"

layout(local_size_x = kGroupSize) in;

#define PARAMETERS(Type) layout(binding = 5, std140) uniform Parameters { Type p; }

// Much work is dispatched in several slices.
layout(push_constant) uniform Slice { int first_group; };

int group_index() { return first_group + int(gl_WorkGroupID.x); }
#ifdef SUBGROUPS
// Only this numbering is sure to put neighbours in one subgroup.
int local_index() { return int(gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID); }
#else
int local_index() { return int(gl_LocalInvocationID.x); }
#endif
int global_index() { return group_index() * kGroupSize + local_index(); }

int divide_up(int a, int b) { return (a + b - 1) / b; }

// Takes the fastest-moving coordinate off a flat index.
int take(inout int index, int dimension) {
  const int rest = int(uint(index) / uint(dimension));
  const int coordinate = index - rest * dimension;
  index = rest;
  return coordinate;
}

uint widen_byte(uint word, int lane, int format) {
  return format == kSignedByte ? uint(bitfieldExtract(int(word), 8 * lane, 8))
                               : bitfieldExtract(word, 8 * lane, 8);
}

uvec4 widen_bytes(uint word, int format) {
  return uvec4(widen_byte(word, 0, format), widen_byte(word, 1, format),
               widen_byte(word, 2, format), widen_byte(word, 3, format));
}

uint pack_bytes(uvec4 bytes) {
  bytes &= 0xFFu;
  return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
}

uvec4 widen_shorts(uvec2 words) { return uvec4(ivec4(words.xxyy) << ivec4(16, 0, 16, 0) >> 16); }

bool has_words(int format) { return format == kWord || format == kRoundedWord || format == kLong; }

uvec4 widen_halves(uvec2 words) {
  return floatBitsToUint(vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y)));
}

// t_one(at) reads an element, and t_quad(at) four from a multiple of four. t_some(at, count,
// aligned) reads up to four from anywhere, and repeats the last where `count` is less.
#define INPUT(t, slot)                                                                    \
  layout(constant_id = slot) const int t##_format = kWord;                                \
  layout(binding = slot, std430) readonly buffer t##_Words { uint t##_words[]; };         \
  layout(binding = slot, std430) readonly buffer t##_Pairs { uvec2 t##_pairs[]; };        \
  layout(binding = slot, std430) readonly buffer t##_Quads { uvec4 t##_quads[]; };        \
  uint t##_one(int at) {                                                                  \
    if (has_words(t##_format)) return t##_words[at];                                      \
    if (t##_format == kShort) return widen_shorts(uvec2(t##_words[at >> 1]))[at & 1];     \
    if (t##_format != kHalf) return widen_byte(t##_words[at >> 2], at & 3, t##_format);   \
    return floatBitsToUint(unpackHalf2x16(t##_words[at >> 1] >> (16 * (at & 1))).x);      \
  }                                                                                       \
  uvec4 t##_quad(int at) {                                                                \
    if (has_words(t##_format)) return t##_quads[at >> 2];                                 \
    if (t##_format == kShort) return widen_shorts(t##_pairs[at >> 2]);                    \
    if (t##_format == kHalf) return widen_halves(t##_pairs[at >> 2]);                     \
    return widen_bytes(t##_words[at >> 2], t##_format);                                   \
  }                                                                                       \
  uvec4 t##_gather(ivec4 at) {                                                            \
    return uvec4(t##_one(at.x), t##_one(at.y), t##_one(at.z), t##_one(at.w));             \
  }                                                                                       \
  uvec4 t##_some(int at, int count, bool aligned) {                                       \
    if (aligned) return t##_quad(at);                                                     \
    return t##_gather(at + min(ivec4(0, 1, 2, 3), count - 1));                            \
  }

INPUT(a, 1)
INPUT(b, 2)
INPUT(c, 3)

layout(constant_id = 0) const int out_format = kWord;
layout(binding = 0, std430) buffer OutWords { uint out_words[]; };
layout(binding = 0, std430) buffer OutPairs { uvec2 out_pairs[]; };
layout(binding = 0, std430) buffer OutQuads { uvec4 out_quads[]; };

const uint kSignBit = 0x80000000u;
const uint kInfinityBits = 0x7F800000u;

// To the nearest float16, ties to even. A device's own conversion may round towards zero, which
// would bias every layer and turn an overflow into 65504.
uvec4 round_to_half(uvec4 bits) {
  const uvec4 size = bits & ~kSignBit;
  const uvec4 normal = (size + 0xFFFu + (size >> 13 & 1u)) & ~0x1FFFu;
  const vec4 subnormal = roundEven(uintBitsToFloat(size) * 16777216.0) * (1.0 / 16777216.0);
  uvec4 rounded = mix(normal, floatBitsToUint(subnormal), lessThan(size, uvec4(0x38800000u)));
  rounded = mix(rounded, uvec4(kInfinityBits), greaterThanEqual(rounded, uvec4(0x47800000u)));
  return mix(rounded | bits & kSignBit, uvec4(0x7FC00000u), greaterThan(size, uvec4(kInfinityBits)));
}

uvec4 rounded_for_output(uvec4 bits) {
  return out_format == kHalf || out_format == kRoundedWord ? round_to_half(bits) : bits;
}

void store_quad(int at, uvec4 bits) {
  bits = rounded_for_output(bits);
  if (has_words(out_format)) {
    out_quads[at >> 2] = bits;
  } else if (out_format == kHalf) {
    const vec4 values = uintBitsToFloat(bits);
    out_pairs[at >> 2] = uvec2(packHalf2x16(values.xy), packHalf2x16(values.zw));
  } else if (out_format == kShort) {
    out_pairs[at >> 2] = bits.xz & 0xFFFFu | bits.yw << 16;
  } else {
    out_words[at >> 2] = pack_bytes(bits);
  }
}

// Other invocations may be writing the rest of the word. The outcome does not depend on the order.
void store_field(int word, int shift, uint mask, uint value) {
  atomicAnd(out_words[word], ~(mask << shift));
  atomicOr(out_words[word], (value & mask) << shift);
}

void store_rounded(int at, uint bits) {
  if (has_words(out_format)) {
    out_words[at] = bits;
  } else if (out_format == kHalf) {
    store_field(at >> 1, 16 * (at & 1), 0xFFFFu, packHalf2x16(vec2(uintBitsToFloat(bits), 0)));
  } else if (out_format == kShort) {
    store_field(at >> 1, 16 * (at & 1), 0xFFFFu, bits);
  } else {
    store_field(at >> 2, 8 * (at & 3), 0xFFu, bits);
  }
}

void store_one(int at, uint bits) { store_rounded(at, rounded_for_output(uvec4(bits)).x); }

void store_some(int at, int count, bool aligned, uvec4 bits) {
  if (aligned) {
    store_quad(at, bits);
    return;
  }
  bits = rounded_for_output(bits);
  [[dont_unroll]] for (int i = 0; i < min(count, 4); ++i) {
    store_rounded(at + i, bits.x);
    bits = bits.yzwx;
  }
}

// Which lanes of a quad are among the first `count`.
bvec4 first_lanes(int count) { return lessThan(ivec4(0, 1, 2, 3), ivec4(count)); }
