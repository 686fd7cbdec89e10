#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "ferrule/tensor.h"
#include "formats/tflite/reader.h"

namespace ferrule::tflite {

/// The dense form of a sparse tensor whose stored `values` are placed as `sparsity` says. Throws
/// unless that description fits `info` and accounts for every value.
std::shared_ptr<const Tensor> read_sparse(Reader& reader, const fb::Sparsity& sparsity,
                                          const TensorInfo& info,
                                          std::span<const std::byte> values);

}  // namespace ferrule::tflite
