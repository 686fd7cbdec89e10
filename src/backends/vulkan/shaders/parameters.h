// The shader parameters, and the constants that the host and the shaders share. This file is
// compiled both as C++ and as GLSL, so that the two cannot disagree. Its structs hold only 32-bit
// scalars and other such structs, which std140 lays out as C++ does.
//
// Positions and strides count elements. A quad is four consecutive elements.
#ifdef __cplusplus
#pragma once
#define FERRULE_BLOCK struct alignas(16)
namespace ferrule::vulkan {
#else
#define FERRULE_BLOCK struct
#endif

/// The most invocations that every device allows in a work group.
const int kGroupSize = 128;

// How a tensor's elements lie in a buffer.
const int kWord = 0;  ///< float32 or int32.
const int kHalf = 1;
/// A float32 that is rounded to float16 when written, for a float16 result that the host reads.
const int kRoundedWord = 2;
const int kSignedByte = 3;
const int kUnsignedByte = 4;

// Functions of one float.
const int kIdentity = 0;
const int kAbs = 1;
const int kCeil = 2;
const int kElu = 3;
const int kErf = 4;
const int kExp = 5;
const int kFloor = 6;
const int kGelu = 7;
const int kGeluTanh = 8;
const int kHardSwish = 9;
const int kLeakyRelu = 10;
const int kLog = 11;
const int kLogistic = 12;
const int kNegate = 13;
const int kRound = 14;
const int kRsqrt = 15;
const int kSign = 16;
const int kSqrt = 17;
const int kSquare = 18;
const int kSwish = 19;
const int kTanh = 20;
/// Only after a layer, whose table then holds a slope for each channel.
const int kChannelPrelu = 21;

// Functions of two numbers, and ways to reduce many.
const int kAdd = 0;
const int kDivide = 1;
const int kMaximum = 2;
const int kMinimum = 3;
const int kMultiply = 4;
const int kPower = 5;
const int kPrelu = 6;
const int kSquaredDifference = 7;
const int kSubtract = 8;
const int kAverage = 9;

// What a layer's table holds. It follows the weights, in planes of one word per channel.
const int kNoTable = 0;
/// A bias, then the slopes of kChannelPrelu.
const int kFloatTable = 1;
/// A bias, then a multiplier's mantissa, then its shift.
const int kMultiplierTable = 2;
/// A bias, then the position of 256 words: the highest result that any sum reaches, and the least
/// sum that reaches each result after the lowest.
const int kThresholdTable = 3;

// Where the rows of a product's left matrix come from.
const int kPlainRows = 0;
const int kWindowRows = 1;
const int kTransposedWindowRows = 2;

/// The quads of a sum that a product's tiles hold at a time.
const int kTileQuads = 4;
/// The neighbouring pixels of a row that one invocation of a depthwise convolution computes.
const int kDepthwisePixels = 4;
const int kMaxAxes = 16;

FERRULE_BLOCK Multiplier {
  int mantissa;
  int shift;
};

/// The last step to a result: a clamp for floats, and for integers a zero point and a clamp.
FERRULE_BLOCK Limits {
  float low;
  float high;
  int zero;
  int lowest;
  int highest;
};

/// The geometry of a window over an image: sizes, strides, dilations and padding.
FERRULE_BLOCK Slide {
  int height;
  int width;
  int out_height;
  int out_width;
  int kernel_height;
  int kernel_width;
  int stride_y;
  int stride_x;
  int dilation_y;
  int dilation_x;
  int pad_top;
  int pad_left;
};

/// A layer's epilogue, in order: bias, `limits`, residual, `residual_limits`, a function.
FERRULE_BLOCK Finish {
  Limits limits;
  Limits residual_limits;
  float alpha;
  /// Where the table starts in the weights, and the length of a plane, in quads of words.
  int table;
  int plane;
};

/// `batches` products of [rows, taps * depth] and [taps * depth, columns]. Each tap's part of a sum
/// is padded to whole quads. A batch is a matrix of a batched product, or a convolution's group.
FERRULE_BLOCK ProductParameters {
  Slide slide;
  Finish finish;
  /// A transposed convolution is a product for each of its phases, the outputs that lie a stride
  /// apart, since those meet the same few taps. `rows` and `sum_quads` are then those of one phase.
  int phases_y;
  int phases_x;
  int batches;
  int rows;
  int columns;
  int depth;
  int sum_quads;
  /// A sum is divided into `splits` parts of `split_quads` each.
  int splits;
  int split_quads;
  int a_pitch;
  int a_batch;
  int a_zero;
  int b_rows;
  int b_pitch;
  int b_batch;
  int b_zero;
  int out_pitch;
  int out_batch;
  /// In quads.
  int table_batch;
};

FERRULE_BLOCK DepthwiseParameters {
  Slide slide;
  Finish finish;
  int images;
  int channels;
  int multiplier;
  int a_zero;
  int b_zero;
};

FERRULE_BLOCK PoolParameters {
  Slide slide;
  Limits limits;
  int images;
  int channels;
};

/// The table has four words for each output row and then each column: two source positions, the
/// weight of the second, and an unused word.
FERRULE_BLOCK ResizeParameters {
  int images;
  int height;
  int width;
  int out_height;
  int out_width;
  int channels;
};

/// From [outer, dimension, inner] to [outer, parts, inner], each part of `part_length`.
FERRULE_BLOCK ReduceParameters {
  Limits limits;
  Multiplier multiplier;
  int outer;
  int dimension;
  int inner;
  int parts;
  int part_length;
  /// The invocations that share one result: a power of two.
  int lanes;
  /// What kAverage divides by.
  int count;
  int a_zero;
};

FERRULE_BLOCK SoftmaxParameters {
  int rows;
  int dimension;
  int lanes;
  float beta;
};

/// One loop over two tensors. A copy reads only at [first, last), and pads elsewhere.
FERRULE_BLOCK Axis {
  int dimension;
  int a_stride;
  int b_stride;
  int first;
  int last;
};

/// Nested loops, the innermost first, of `count` iterations in all.
FERRULE_BLOCK Loops {
  Axis axes[kMaxAxes];  // NOLINT(modernize-avoid-c-arrays): GLSL has no std::array.
  int rank;
  int count;
  int a_start;
  int b_start;
};

/// Copies from the loops' `a` to their `b`.
FERRULE_BLOCK CopyParameters {
  Loops loops;
  /// The bits of a float, or an integer.
  int padding;
};

FERRULE_BLOCK BinaryParameters {
  Loops loops;
  Limits limits;
  Multiplier a_multiplier;
  Multiplier b_multiplier;
  Multiplier multiplier;
  int a_zero;
  int b_zero;
  int left_shift;
};

FERRULE_BLOCK UnaryParameters {
  Limits limits;
  int count;
  float alpha;
};

#ifdef __cplusplus
}  // namespace ferrule::vulkan
#endif
