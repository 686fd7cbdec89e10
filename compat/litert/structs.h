// The layout of the structs through which LiteRT talks to applications, operators and delegates.
// Context and Node end at the last member that is used here.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <span>

namespace ferrule::compat::litert {

enum class Status : int { ok = 0, error = 1, application_error = 3, cancelled = 8 };

/// A count that the values follow.
template <typename T>
struct Array {
  int size;

  std::span<const T> values() const noexcept {
    return {reinterpret_cast<const T*>(this + 1), static_cast<size_t>(size)};
  }
};
using Ints = Array<int32_t>;

struct Free {
  void operator()(void* memory) const noexcept { std::free(memory); }
};
/// It comes from malloc(), so that it can change hands with LiteRT's code.
template <typename T>
using OwnedArray = std::unique_ptr<Array<T>, Free>;

template <typename T>
OwnedArray<T> make_array(std::span<const T> values) {
  OwnedArray<T> array(static_cast<Array<T>*>(std::malloc(sizeof(Array<T>) + values.size_bytes())));
  if (!array) throw std::bad_alloc();
  array->size = static_cast<int>(values.size());
  std::ranges::copy(values, reinterpret_cast<T*>(array.get() + 1));
  return array;
}

inline std::span<const int32_t> values_of(const Ints* array) noexcept {
  return array == nullptr ? std::span<const int32_t>() : array->values();
}

enum class Type : int { none = 0, float32 = 1, float16 = 10, resource = 14 };
enum class Allocation : int { constant = 1, arena = 2, persistent = 3, dynamic = 4, custom = 6 };
enum class Scheme : int { none = 0, affine = 1, blocks = 2 };

struct AffineQuantization {
  const Array<float>* scales;
  const Ints* zero_points;
  int32_t axis;
};

/// The first two are numbers of tensors.
struct BlockQuantization {
  int32_t scales;
  int32_t zero_points;
  int32_t block_size;
  int32_t axis;
};

struct SparseAxis {
  int is_compressed;
  int dimension;
  const Ints* segments;
  const Ints* indices;
};

struct Sparsity {
  const Ints* order;
  const Ints* blocked_axes;
  const SparseAxis* axes;
  int axis_count;
};

struct Delegate;

struct Tensor {
  Type type;
  std::byte* data;
  const Ints* dimensions;
  float scale;
  int32_t zero_point;
  Allocation allocation;
  size_t byte_size;
  const void* allocator;
  const char* name;
  Delegate* delegate;
  int buffer_handle;
  bool is_stale;
  bool is_variable;
  struct {
    Scheme scheme;
    const void* parameters;
  } quantization;
  const Sparsity* sparsity;
  const Ints* signature;
};

struct Node {
  const Ints* inputs;
  const Ints* outputs;
  const Ints* intermediates;
  const Ints* temporaries;
  void* kernel;
  const void* options;
  const uint8_t* custom_options;
  int custom_options_size;
};

struct Context;

struct Registration {
  void* (*create)(Context* context, const char* parameters, size_t size);
  void (*destroy)(Context* context, void* kernel);
  Status (*prepare)(Context* context, Node* node);
  Status (*invoke)(Context* context, Node* node);
  void* profiling_string;
  int32_t code;
  const char* custom_name;
  int version;
  void* external;
  void* asynchronous_kernel;
  uint64_t in_place_flags;
};

struct Context {
  size_t tensor_count;
  Status (*get_plan)(Context* context, Ints** plan);
  Tensor* tensors;
  void* subgraph;
  /// Takes over `dimensions`, which must come from malloc().
  Status (*resize_tensor)(Context* context, Tensor* tensor, Ints* dimensions);
  void (*report_error)(Context* context, const char* format, ...);
  Status (*add_tensors)(Context* context, int count, int* first);
  Status (*get_node)(Context* context, int index, Node** node, Registration** registration);
  Status (*replace_nodes)(Context* context, Registration registration, const Ints* nodes,
                          Delegate* delegate);
  /// -1 unless the application has set it.
  int threads;
};

/// What Registration::create gets for each run of nodes that a delegate replaces.
struct Replaced {
  Delegate* delegate;
  const Ints* nodes;
  const Ints* inputs;
  const Ints* outputs;
};

struct Delegate {
  static constexpr int64_t kAllowsDynamicTensors = 1;

  void* owner;
  Status (*prepare)(Context* context, Delegate* delegate);
  void* copy_from_handle;
  void* copy_to_handle;
  void* free_handle;
  int64_t flags;
  void* opaque_builder;
};

/// The number that a file has for `type`.
inline int8_t file_type(Type type) noexcept {
  if (type == Type::none || type == Type::float32) return 0;
  if (type == Type::float16) return 1;
  return static_cast<int8_t>(static_cast<int>(type) - (type > Type::float16 ? 1 : 0));
}

/// The inverse of file_type().
inline Type type_from_file(int number) noexcept {
  if (number <= 1) return number == 0 ? Type::float32 : Type::float16;
  return static_cast<Type>(number + (number >= static_cast<int>(Type::float16) ? 1 : 0));
}

}  // namespace ferrule::compat::litert
