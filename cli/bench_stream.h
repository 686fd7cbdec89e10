// `bench --vary`: calls whose inputs each have a new length, and the report of their times.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/bench.h"
#include "json.h"

namespace ferrule::cli {

/// The dimensions that one axis takes in turn.
struct VariedAxis {
  /// Empty for every input that leaves the axis free.
  std::string input;
  int axis = 0;
  std::vector<int64_t> dimensions;
};

/// Reads [INPUT:]AXIS=FIRST:LAST[:STEP].
VariedAxis parse_varied_axis(std::string_view text);

/// Gives those `inputs` that vary their shapes for call number `call`. Throws if there is none.
void vary_shapes(std::vector<TensorSpec>& inputs, const VariedAxis& varied, size_t call);

Json stream_json(const BenchResult& result);
void print_streams(std::span<const BenchResult> results);

}  // namespace ferrule::cli
