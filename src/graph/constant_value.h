// The value of a weight, or of a result that is known before any run.
//
// A kernel usually reads a weight in a packed form of its own, and the forms that lead there are
// needed only while it is packed. So a large value is *deferred*: it holds a way to read or compute
// its bytes, and has them in memory only while someone is using them.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ferrule/tensor.h"

namespace ferrule {

class FileBytes;

/// A cheap handle, which may be null. Safe to use from several threads.
class ConstantValue {
 public:
  /// A smaller value takes less memory than deferring it would save.
  static constexpr size_t kSmallestDeferred = size_t{16} << 10;

  // NOLINTBEGIN(google-explicit-constructor)
  ConstantValue() = default;
  ConstantValue(std::nullptr_t) noexcept {}
  ConstantValue(std::shared_ptr<const Tensor> value) noexcept : value_(std::move(value)) {}
  ConstantValue(std::shared_ptr<Tensor> value) noexcept : value_(std::move(value)) {}
  // NOLINTEND(google-explicit-constructor)

  /// `bytes` of `file`, which need not be aligned. What it gives is a copy if the file is mapped,
  /// and making that copy throws if the file has changed.
  static ConstantValue in_file(TensorInfo info, std::span<const std::byte> bytes,
                               std::shared_ptr<const FileBytes> file);

  using Compute = std::function<Tensor(std::span<const Tensor* const> sources)>;
  /// What `compute` makes of `sources`, some of which may be null. It may be called at once, later
  /// or repeatedly, so it must own all that it reads.
  static ConstantValue computed(TensorInfo info, std::vector<ConstantValue> sources,
                                Compute compute);

  explicit operator bool() const noexcept { return value_ || recipe_; }
  bool operator==(std::nullptr_t) const noexcept { return !*this; }
  bool is_deferred() const noexcept { return recipe_ != nullptr; }
  const TensorInfo& info() const noexcept;

  /// The value, which a deferred one keeps in memory only as long as the result lives.
  std::shared_ptr<const Tensor> load() const;
  /// The value, which a deferred one then keeps in memory for good. Use load() for weights.
  const Tensor* get() const;
  const Tensor& operator*() const { return *get(); }
  const Tensor* operator->() const { return get(); }
  /// The value, unless it is deferred.
  const Tensor* peek() const noexcept { return value_.get(); }

  /// The deferred values in files that this one is made from; itself, if it is one.
  std::vector<ConstantValue> stored_sources() const;
  /// Copies what a deferred value needs out of its file, so that load() works even if the file is
  /// overwritten. The copy stays until unpin(), which whoever packs the value calls.
  void pin() const;
  void unpin() const;

  /// Equal for copies of one handle, and for tensors that share a buffer of the file.
  const void* identity() const noexcept;
  /// Appends what identifies the value to a cache's key, without reading a deferred one. The key
  /// may hold an address, so it is valid only while the value lives.
  void append_key(std::string& key) const;
  bool is_last_handle() const noexcept { return value_.use_count() + recipe_.use_count() == 1; }

 private:
  struct Recipe;

  std::shared_ptr<const Tensor> value_;
  std::shared_ptr<Recipe> recipe_;
};

/// Appends all of `info` to a cache's key.
void append_key(std::string& key, const TensorInfo& info);

/// Appends the bytes of plain values to a cache's key.
template <typename T>
void append_key(std::string& key, std::span<T> values) {
  const size_t size = values.size_bytes();
  key.append(reinterpret_cast<const char*>(&size), sizeof(size));
  if (size > 0) key.append(reinterpret_cast<const char*>(values.data()), size);
}

}  // namespace ferrule
