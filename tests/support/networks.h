#pragma once

#include <cstdint>
#include <vector>

#include "ferrule/execution.h"

namespace ferrule::testing {

/// The same values in -1..1 for the same seed.
Tensor noise(const Shape& shape, uint32_t seed);

/// A small classifier with one float input, a branch, and operators that backends fuse. With int8
/// inside, every backend and every plan gives the same bits.
Model small_network(DType inside);
Tensor network_input(uint32_t seed = 1);
/// Each operator's result, from the reference backend without optimisation.
std::vector<Tensor> reference_results(const Model& model, const Tensor& input);

bool same_bytes(const Tensor& a, const Tensor& b);

}  // namespace ferrule::testing
