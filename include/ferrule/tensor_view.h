#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "ferrule/export.h"
#include "ferrule/shape.h"

namespace ferrule {
namespace detail {

/// Where a view's elements lie, in elements. Holds the checks that do not depend on their type.
struct FERRULE_API ViewLayout {
  Shape shape;
  Index strides;
  int64_t offset = 0;

  void check_inside(const void* data, size_t byte_length, size_t element_size) const;
  int64_t checked_position(const Index& index) const;
  ViewLayout slice(int axis, int64_t begin, int64_t end, int64_t step) const;
  ViewLayout transpose(const Index& permutation) const;
  bool is_contiguous() const noexcept;
};

}  // namespace detail

/// A typed, strided window on memory. Use a const T to only read.
/// It owns nothing, unless it was taken from a temporary Tensor.
///
/// Construction checks, in every build, that each element lies inside the given bytes.
template <typename T>
class TensorView {
 public:
  /// Row-major.
  TensorView(T* data, size_t byte_length, const Shape& shape)
      : TensorView(data, byte_length, shape, shape.strides()) {}
  /// `strides` and `offset`, the position of the first element, count elements.
  TensorView(T* data, size_t byte_length, const Shape& shape, const Index& strides,
             int64_t offset = 0)
      : data_(data), byte_length_(byte_length), layout_{shape, strides, offset} {
    layout_.check_inside(data, byte_length, sizeof(T));
  }

  // NOLINTNEXTLINE(google-explicit-constructor): adds const, as a pointer does.
  operator TensorView<const T>() const
    requires(!std::is_const_v<T>)
  {
    return with_layout<const T>(layout_);
  }

  const Shape& shape() const& noexcept { return layout_.shape; }
  Shape shape() const&& noexcept { return layout_.shape; }
  const Index& strides() const& noexcept { return layout_.strides; }
  Index strides() const&& noexcept { return layout_.strides; }
  bool is_contiguous() const noexcept { return layout_.is_contiguous(); }
  IndexRange indices() const noexcept { return layout_.shape.indices(); }

  /// Throws when `index` is outside the shape.
  T& at(const Index& index) const { return data_[layout_.checked_position(index)]; }

  /// Every `step`th index of [begin, end) along `axis`.
  TensorView slice(int axis, int64_t begin, int64_t end, int64_t step = 1) const {
    return with_layout(layout_.slice(axis, begin, end, step));
  }
  /// Axis i of the result is axis `permutation[i]` of this view.
  TensorView transpose(const Index& permutation) const {
    return with_layout(layout_.transpose(permutation));
  }

 private:
  friend class Tensor;
  template <typename>
  friend class TensorView;

  TensorView owned_by(std::shared_ptr<const void> owner) && {
    owner_ = std::move(owner);
    return std::move(*this);
  }
  template <typename Element = T>
  TensorView<Element> with_layout(const detail::ViewLayout& layout) const {
    return TensorView<Element>(data_, byte_length_, layout.shape, layout.strides, layout.offset)
        .owned_by(owner_);
  }

  T* data_;
  size_t byte_length_;
  detail::ViewLayout layout_;
  std::shared_ptr<const void> owner_;
};

}  // namespace ferrule
