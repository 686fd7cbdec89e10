// `bench --vary`: calls whose inputs each have a new length, and the report of their times.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "ferrule/bench.h"
#include "json.h"

namespace ferrule::cli {

/// The dimensions that one axis takes in turn.
struct VariedAxis {
  int axis = 0;
  std::vector<int64_t> dimensions;
};

/// Reads AXIS=FIRST:LAST[:STEP].
VariedAxis parse_varied_axis(std::string_view text);

/// `inputs` with `dimension` on `axis`, in each one that leaves it free. Throws if none does.
std::vector<TensorSpec> with_dimension(std::vector<TensorSpec> inputs, int axis, int64_t dimension);

Json stream_json(const BenchResult& result);
void print_streams(std::span<const BenchResult> results);

}  // namespace ferrule::cli
