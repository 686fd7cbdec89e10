#include "driver.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace {

/// The unit has this many columns, and takes this many values in a cycle.
constexpr size_t kSide = 8;

/// Copies the values under the window of output pixel `row`. Padding holds the zero point.
void gather_window(const Layer& layer, const int8_t* input, int64_t row, int8_t* to) {
  const auto& [y, x] = std::pair(layer.y, layer.x);
  const int64_t image = row / (y.output * x.output);
  for (int64_t tap = 0; tap < y.kernel * x.kernel; ++tap, to += layer.channels) {
    const int64_t top =
        row / x.output % y.output * y.stride + tap / x.kernel * y.dilation - y.pad_before;
    const int64_t left = row % x.output * x.stride + tap % x.kernel * x.dilation - x.pad_before;
    if (top < 0 || top >= y.input || left < 0 || left >= x.input) {
      std::fill_n(to, layer.channels, layer.input_zero_point);
    } else {
      std::copy_n(input + ((image * y.input + top) * x.input + left) * layer.channels,
                  layer.channels, to);
    }
  }
}

}  // namespace

Driver::Driver(bool has_fault) { unit_.fault = has_fault; }

void Driver::tick() {
  for (const CData level : {0, 1}) {
    unit_.clock = level;
    unit_.eval();
  }
}

void Driver::pulse(CData& pin) {
  pin = 1;
  tick();
  pin = 0;
}

void Driver::load_columns(const Layer& layer, size_t first, size_t count) {
  const auto depth = static_cast<size_t>(layer.depth());
  for (size_t start = 0; start < depth; start += kSide) {
    int8_t word[kSide][kSide] = {};
    for (size_t c = 0; c < count; ++c)
      std::copy_n(&layer.weights[(first + c) * depth + start], std::min(kSide, depth - start),
                  word[c]);
    std::memcpy(unit_.weights.data(), word, sizeof(word));
    unit_.address = static_cast<SData>(start / kSide);
    pulse(unit_.write_weights);
  }
  for (size_t c = 0; c < count; ++c) {
    const Column& column = layer.columns[first + c];
    unit_.column = static_cast<CData>(c);
    unit_.bias = static_cast<IData>(column.bias);
    unit_.mantissa = column.mantissa;
    unit_.shift = static_cast<CData>(column.shift);
    pulse(unit_.write_column);
  }
}

uint64_t Driver::multiply(std::span<const int8_t> row) {
  pulse(unit_.start);
  for (size_t start = 0; start < row.size(); start += kSide) {
    unit_.address = static_cast<SData>(start / kSide);
    std::memcpy(&unit_.values, &row[start], kSide);
    pulse(unit_.accumulate);
  }
  pulse(unit_.finish);
  tick();
  return unit_.results;
}

void Driver::run(const Layer& layer, const int8_t* input, int8_t* output) {
  unit_.input_zero_point = static_cast<CData>(layer.input_zero_point);
  unit_.output_zero_point = static_cast<CData>(layer.output_zero_point);
  unit_.lowest = static_cast<CData>(layer.lowest);
  unit_.highest = static_cast<CData>(layer.highest);
  unit_.rounds_twice = layer.rounds_twice;
  // The values past the window meet weights of 0.
  std::vector<int8_t> window((static_cast<size_t>(layer.depth()) + kSide - 1) / kSide * kSide);
  const size_t columns = layer.columns.size();
  for (size_t first = 0; first < columns; first += kSide) {
    const size_t count = std::min(kSide, columns - first);
    load_columns(layer, first, count);
    for (int64_t row = 0; row < layer.rows(); ++row) {
      gather_window(layer, input, row, window.data());
      const uint64_t results = multiply(window);
      std::memcpy(output + static_cast<size_t>(row) * columns + first, &results, count);
    }
  }
}
