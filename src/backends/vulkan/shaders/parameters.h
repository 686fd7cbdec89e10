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
const int kShort = 5;
/// An int64. Shaders that only move it see two words, and wide.glsl joins them.
const int kLong = 6;

/// The most turns that the host gives an invocation's main loop. Longer work is divided, since
/// lavapipe silently ends all loops after 65,535 turns, and a GPU cannot interrupt one.
const int kMostTurns = 4096;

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
const int kCos = 21;
const int kSin = 22;
/// Only after a layer, whose table then holds a slope for each channel.
const int kChannelPrelu = 23;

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
const int kFloorDivide = 10;
const int kFloorRemainder = 11;
const int kRemainder = 12;
/// Any function of two bytes, as a table of all its results.
const int kLookUp = 13;
/// A sum of positive integers that stops at 2^29.
const int kCappedAdd = 14;

// How two numbers compare. A relation is the set of outcomes for which it holds.
const int kLess = 1;
const int kEqual = 2;
const int kGreater = 4;
const int kUnordered = 8;

// Conversions.
const int kKeepBits = 0;
const int kToBoolean = 1;
const int kToFloat = 2;
const int kToInteger = 3;
const int kQuantize = 4;

// What a norm does with a row's squares.
const int kDivideByDeviation = 0;
const int kTimesInverseDeviation = 1;
const int kDivideByLength = 2;

// How an attention's mask changes the scores.
const int kNoMask = 0;
const int kAddedMask = 1;
const int kReplaceWhereTrue = 2;
const int kReplaceWhereFalse = 3;

// What lies outside the [first, last) of a copy's axes.
const int kPadding = 0;
const int kReflection = 1;
const int kReflectionWithEdge = 2;

// What a layer's table holds. It follows the weights, in planes of one word per channel.
const int kNoTable = 0;
/// A bias, then the slopes of kChannelPrelu.
const int kFloatTable = 1;
/// A bias, then a multiplier's mantissa, then its shift.
const int kMultiplierTable = 2;
/// A bias, then the position of 256 words: the highest result that any sum reaches, and the least
/// sum that reaches each result after the lowest.
const int kThresholdTable = 3;
/// For a dynamic-range layer: a float bias, then the weights' scale.
const int kScaleTable = 4;

// Where the rows of a product's left matrix come from.
const int kPlainRows = 0;
const int kWindowRows = 1;
const int kTransposedWindowRows = 2;

/// The quads of a sum that a product's tiles hold at a time.
const int kTileQuads = 4;
/// The neighbouring pixels of a row that one invocation of a depthwise convolution computes.
const int kDepthwisePixels = 4;
/// The invocations that share a row of an attention. Each scores four keys at a time.
const int kAttentionLanes = 8;
const int kMaxAxes = 17;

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
  /// For kScaleTable, how many results come from each quantized row.
  int row_results;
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

/// A search along the middle axis of [outer, dimension, inner], with the results [outer, parts,
/// inner]. Each part has `part_length` of the `candidates`.
FERRULE_BLOCK ArgMaxParameters {
  int outer;
  int dimension;
  int inner;
  int candidates;
  int parts;
  int part_length;
  /// kGreater, or kLess for the smallest value.
  int better;
};

FERRULE_BLOCK RowParameters {
  int rows;
  int dimension;
  /// The invocations that share a row: a power of two.
  int lanes;
  /// A softmax's beta, or a norm's epsilon.
  float constant;
};

FERRULE_BLOCK ResponseNormParameters {
  int count;
  int channels;
  int radius;
  float bias;
  float alpha;
  float beta;
};

/// One loop over up to three tensors. A copy reads only at [first, last).
FERRULE_BLOCK Axis {
  int dimension;
  int a_stride;
  int b_stride;
  int c_stride;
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
  /// kPadding, or a kind of reflection.
  int outside;
};

/// The loops' `a` leads through the data and their `b` to an element's indices, one for each of
/// the `indexed` axes.
FERRULE_BLOCK GatherParameters {
  Loops loops;
  Loops indexed;
  /// Whether a negative index counts from the end.
  int wraps;
};

FERRULE_BLOCK ElementParameters {
  Loops loops;
  /// For a comparison.
  int relation;
  /// For a conversion to integers of at most 32 bits.
  int lowest;
  int highest;
};

/// softmax(a [rows, depth] * b [depth, keys] * scale, masked by d) * c [keys, width].
FERRULE_BLOCK AttentionParameters {
  /// Over the batches, with `a` in the mask.
  Loops loops;
  int rows;
  int depth;
  int keys;
  int width;
  int a_batch;
  int b_batch;
  int c_batch;
  int mask_row;
  int mask_column;
  float scale;
  float replacement;
};

/// One for each gate of an LSTM.
FERRULE_BLOCK GateMultipliers {
  Multiplier input_gate;
  Multiplier forget;
  Multiplier candidate;
  Multiplier output_gate;
};

/// One time step. The result holds [steps + 1, 2, batches, cells]: hidden and cell states.
FERRULE_BLOCK LstmParameters {
  GateMultipliers of_input;
  GateMultipliers of_hidden;
  Multiplier to_hidden;
  Limits cell_limits;
  int batches;
  int cells;
  int width;
  int lanes;
  int step;
  int a_step;
  int a_batch;
  int a_zero;
  /// The zero points with which hidden values are read and written.
  int hidden_zero;
  int result_zero;
  int cell_exponent;
  /// Where the biases follow the weights, in quads of words.
  int biases;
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
  int row_length;
};

#ifdef __cplusplus
}  // namespace ferrule::vulkan
#endif
