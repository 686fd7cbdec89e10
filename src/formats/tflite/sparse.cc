// A sparse tensor is a tree with one level for each of its axes, in any order. An axis may be
// divided into blocks, which adds a level for the position in a block. A dense level has every
// child of each node, and a compressed one lists those that it has. The leaves are the stored
// values.
#include "formats/tflite/sparse.h"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <vector>

#include "base/fail.h"

namespace ferrule::tflite {
namespace {

struct Level {
  int64_t dimension = 0;
  /// In elements of the dense tensor.
  int64_t stride = 0;
  bool is_compressed = false;
  /// The children of node n above are entries [segments[n], segments[n + 1]) of `indices`.
  std::vector<int32_t> segments;
  std::vector<int32_t> indices;
};

void expect(bool holds, std::string_view fault) {
  if (!holds) fail(ErrorCode::invalid_model, "its sparse layout is damaged: {}", fault);
}

template <typename List>
std::vector<int32_t> read_values(Reader& reader, const void* list) {
  const auto values = reader.copy(static_cast<const List*>(list)->values());
  return {values.begin(), values.end()};
}

std::vector<int32_t> read_list(Reader& reader, fb::IndexList type, const void* list) {
  if (list == nullptr) return {};
  if (type == fb::IndexList::Int32List) return read_values<fb::Int32List>(reader, list);
  if (type == fb::IndexList::Uint16List) return read_values<fb::Uint16List>(reader, list);
  expect(type == fb::IndexList::Uint8List, "a list of indices has an unknown type");
  return read_values<fb::Uint8List>(reader, list);
}

/// The levels, with their dimensions and strides alone.
std::vector<Level> lay_out(Reader& reader, const fb::Sparsity& sparsity, const Shape& shape) {
  const auto rank = static_cast<size_t>(shape.rank());
  const std::vector<int32_t> order = reader.copy(sparsity.order());
  const std::vector<int32_t> blocked = reader.copy(sparsity.blocked_axes());
  expect(blocked.size() <= rank && order.size() == rank + blocked.size() &&
             size_of(sparsity.axes()) == order.size(),
         "it does not have one level for each axis and block");
  std::vector<int32_t> numbers(order.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  expect(std::ranges::is_permutation(order, numbers), "its order does not name each axis once");

  // By the numbers in `order`: the tensor's axes, then those within the blocks.
  std::vector<Level> axes;
  axes.reserve(order.size());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    axes.push_back({shape[axis], shape.product(axis + 1, shape.rank())});
  }
  for (const int32_t axis : blocked) {
    expect(axis >= 0 && axis < shape.rank() && std::ranges::count(blocked, axis) == 1,
           "its blocks do not lie along distinct axes");
    const auto level = std::ranges::find(order, std::ssize(axes)) - order.begin();
    const int64_t block = sparsity.axes()->Get(static_cast<uint32_t>(level))->dimension();
    Level& outer = axes[axis];
    expect(block > 0 && outer.dimension % block == 0, "a block does not divide its axis");
    const Level inner{block, outer.stride};
    outer = {outer.dimension / block, outer.stride * block};
    axes.push_back(inner);
  }
  std::vector<Level> levels;
  levels.reserve(order.size());
  for (const int32_t axis : order) levels.push_back(axes[axis]);
  return levels;
}

/// Completes a level that has `parents` nodes above it, and returns how many it has itself.
int64_t read_level(Reader& reader, const fb::SparseAxis& stored, int64_t parents, Level& level) {
  if (stored.is_compressed() == 0) {
    expect(stored.dimension() == level.dimension,
           "a dense level does not have the dimension of its axis");
    return parents * level.dimension;
  }
  expect(stored.is_compressed() == 1, "a level is neither dense nor compressed");
  level.is_compressed = true;
  level.segments = read_list(reader, stored.segments_type(), stored.segments());
  level.indices = read_list(reader, stored.indices_type(), stored.indices());
  const int64_t nodes = std::ssize(level.indices);
  expect(std::ssize(level.segments) == parents + 1 && level.segments.front() == 0 &&
             level.segments.back() == nodes && std::ranges::is_sorted(level.segments),
         "its segments do not divide its indices among the rows");
  // This keeps the count of every level within the number of elements.
  expect(nodes <= parents * level.dimension, "it has more indices than positions");
  const auto is_inside = [&](int32_t index) { return index >= 0 && index < level.dimension; };
  expect(std::ranges::all_of(level.indices, is_inside), "an index is outside its axis");
  return nodes;
}

struct Scatter {
  const std::byte* values;
  std::byte* dense;
  int64_t element_bytes;

  /// Places the leaves below `node`, whose first element is at `offset`.
  void below(std::span<const Level> levels, int64_t node, int64_t offset) const {
    if (levels.empty()) {
      std::copy_n(values + node * element_bytes, element_bytes, dense + offset * element_bytes);
      return;
    }
    const Level& level = levels.front();
    const int64_t first = level.is_compressed ? level.segments[node] : node * level.dimension;
    const int64_t last = level.is_compressed ? level.segments[node + 1] : first + level.dimension;
    for (int64_t child = first; child < last; ++child) {
      const int64_t index = level.is_compressed ? level.indices[child] : child - first;
      below(levels.subspan(1), child, offset + index * level.stride);
    }
  }
};

}  // namespace

std::shared_ptr<const Tensor> read_sparse(Reader& reader, const fb::Sparsity& sparsity,
                                          const TensorInfo& info,
                                          std::span<const std::byte> values) {
  if (info.shape.element_count() == 0) return nullptr;
  std::vector<Level> levels = lay_out(reader, sparsity, info.shape);
  int64_t nodes = 1;
  for (uint32_t i = 0; i < levels.size(); ++i) {
    nodes = read_level(reader, *sparsity.axes()->Get(i), nodes, levels[i]);
  }
  const auto element_bytes = static_cast<int64_t>(dtype_size(info.dtype));
  if (std::ssize(values) < nodes * element_bytes) {
    fail(ErrorCode::invalid_model, "its {} sparse values take {} bytes, and its buffer has {}",
         nodes, nodes * element_bytes, values.size());
  }
  std::shared_ptr<Tensor> dense = reader.expanded().make_dense(info);
  Scatter{values.data(), dense->mutable_bytes().data(), element_bytes}.below(levels, 0, 0);
  return dense;
}

}  // namespace ferrule::tflite
