// A convolution or a fully connected layer, as the matrix unit needs it.
#pragma once

#include <ferrule/backend.h>

#include <cstdint>
#include <vector>

/// Where the windows lie along the height or the width.
struct Axis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
};

/// One output channel. requantizer.v explains the mantissa and the shift.
struct Column {
  int32_t bias = 0;
  uint64_t mantissa = 0;
  int shift = 0;
};

/// A fully connected layer has images of one pixel.
struct Layer {
  int64_t images = 0;
  Axis y;
  Axis x;
  int64_t channels = 0;
  /// [column][y][x][channel]
  std::vector<int8_t> weights;
  std::vector<Column> columns;
  bool rounds_twice = false;
  int input_zero_point = 0;
  int output_zero_point = 0;
  int lowest = INT8_MIN;
  int highest = INT8_MAX;

  int64_t depth() const { return y.kernel * x.kernel * channels; }
  int64_t rows() const { return images * y.output * x.output; }
};

/// The most products in one sum, which the unit's memory for weights sets.
inline constexpr int64_t kMostDepth = 8192;

/// Why the unit cannot run `node`; null if it can.
const char* refusal(const ferrule_node& node);
/// For a node that has no refusal. It copies all that it needs.
Layer read_layer(const ferrule_node& node);
