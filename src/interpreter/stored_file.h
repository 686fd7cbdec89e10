// A .tflite file's tensors and signatures exactly as it stores them. The importer tidies both, and
// an interpreter must show what LiteRT shows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ferrule/model.h"
#include "ferrule/tensor.h"

namespace ferrule::lite {

struct SparseAxis {
  bool is_compressed = false;
  int32_t dimension = 0;
  std::vector<int32_t> segments;
  std::vector<int32_t> indices;
};

struct Sparsity {
  std::vector<int32_t> order;
  std::optional<std::vector<int32_t>> blocked_axes;
  std::vector<SparseAxis> axes;
};

/// A scale for each `size` values. The first two are numbers of tensors.
struct Blocks {
  int32_t scales = 0;
  int32_t zero_points = 0;
  int32_t size = 0;
};

struct StoredTensor {
  /// The type of a resource variable's handle.
  static constexpr int kResource = 13;

  std::string name;
  /// The file's code for it.
  int type = 0;
  std::vector<int32_t> shape;
  /// Empty unless some dimension is free.
  std::vector<int32_t> shape_signature;
  bool is_variable = false;
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  int32_t axis = 0;
  std::optional<Blocks> blocks;
  std::optional<Sparsity> sparsity;
  /// Its buffer, in the model's file.
  std::span<const std::byte> bytes;

  bool has_one_scale() const noexcept { return scales.size() == 1 && zero_points.size() == 1; }
};

struct StoredGraph {
  std::vector<StoredTensor> tensors;
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
  /// The inputs for which the file has a value.
  std::map<int, Tensor> input_values;
};

struct StoredSignature {
  struct Port {
    std::string name;
    int tensor = 0;
  };

  std::string name;
  int graph = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  /// With its ports in the order of their names, as most of LiteRT's interfaces list them.
  StoredSignature sorted() const;
};

struct StoredFile {
  std::vector<StoredGraph> graphs;
  std::vector<StoredSignature> signatures;
};

/// Throws when a dimension does not fit LiteRT's 32 bits.
std::vector<int32_t> to_dimensions(const Shape& shape);

/// Throws `invalid_model` unless the model comes from a .tflite file.
void expect_tflite(const Model& model);
StoredFile read_stored_file(const Model& model);

}  // namespace ferrule::lite
