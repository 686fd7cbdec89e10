// Clocks, statistics and sizes that measurements share.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>

#include "graph/graph.h"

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

/// Multiply-accumulates of a validated node.
int64_t node_macs(const Graph& graph, const Node& node);

/// This process's resident memory, now and at its highest; 0 where the system does not say.
size_t resident_bytes();
size_t peak_resident_bytes();

}  // namespace ferrule
