// Clocks, statistics and sizes that measurements share.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ferrule/bench.h"
#include "ferrule/execution.h"
#include "graph/node_operands.h"

namespace ferrule {

class Stopwatch {
 public:
  double milliseconds() const noexcept {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// The value below which `fraction` of the samples lie, interpolated as by numpy.quantile. There
/// must be a sample.
double quantile(std::span<const double> samples, double fraction);

/// Throws unless there is one for each of the program's inputs.
void set_inputs(Execution& execution, std::span<const Tensor> inputs);

/// Multiply-accumulates of a validated node.
int64_t node_macs(const Shapes& shapes, const Node& node);

/// The operators that a whole run leaves to other backends than the program's.
std::vector<FallbackOperator> list_fallbacks(const Program& program);
/// Whether the program's backend, or that of any step, is a GPU that the processor emulates.
bool uses_software_gpu(const Program& program);

}  // namespace ferrule
