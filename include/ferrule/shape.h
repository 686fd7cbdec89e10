#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <span>
#include <string>

#include "ferrule/export.h"

namespace ferrule {

inline constexpr int kMaxRank = 8;

/// One integer per axis, held inline: a position in a tensor, or its strides.
class FERRULE_API Index {
 public:
  Index() = default;
  /// Throws when there are more than kMaxRank values.
  explicit Index(std::span<const int64_t> values);
  Index(std::initializer_list<int64_t> values) : Index(std::span(values.begin(), values.size())) {}
  static Index filled(int rank, int64_t value);

  int rank() const noexcept { return rank_; }
  int64_t operator[](int axis) const noexcept { return values_[static_cast<size_t>(axis)]; }
  int64_t& operator[](int axis) noexcept { return values_[static_cast<size_t>(axis)]; }
  const int64_t* begin() const noexcept { return values_.data(); }
  const int64_t* end() const noexcept { return values_.data() + rank_; }
  /// Adds a last axis. Throws at kMaxRank.
  void push_back(int64_t value);

  friend bool operator==(const Index& a, const Index& b) noexcept {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<int64_t, kMaxRank> values_{};
  int rank_ = 0;
};

class IndexRange;

/// The dimensions of a tensor. `{}` is a scalar and `{0}` is empty.
///
/// A Shape that exists is valid: no dimension is negative, and the product of the non-zero
/// dimensions is at most kMaxElements, so that sizes and offsets computed from it cannot overflow.
class FERRULE_API Shape {
 public:
  static constexpr int64_t kMaxElements = int64_t{1} << (sizeof(size_t) == 8 ? 40 : 28);

  Shape() = default;
  explicit Shape(const Index& dimensions);
  explicit Shape(std::span<const int64_t> dimensions) : Shape(Index(dimensions)) {}
  Shape(std::initializer_list<int64_t> dimensions) : Shape(Index(dimensions)) {}

  int rank() const noexcept { return dimensions_.rank(); }
  int64_t element_count() const noexcept { return element_count_; }
  int64_t operator[](int axis) const noexcept { return dimensions_[axis]; }
  /// The last dimension; 1 for a scalar.
  int64_t back() const noexcept { return rank() == 0 ? 1 : dimensions_[rank() - 1]; }
  const Index& extents() const& noexcept { return dimensions_; }
  Index extents() const&& noexcept { return dimensions_; }
  const int64_t* begin() const noexcept { return dimensions_.begin(); }
  const int64_t* end() const noexcept { return dimensions_.end(); }

  /// The product of the dimensions of axes [first, last).
  int64_t product(int first, int last) const noexcept;
  /// Row-major strides, in elements.
  Index strides() const noexcept;
  bool contains(const Index& index) const noexcept;
  /// The row-major position of `index`, and its inverse. Both throw outside the shape.
  int64_t flatten(const Index& index) const;
  Index unflatten(int64_t position) const;
  /// Every index, in row-major order.
  IndexRange indices() const noexcept;

  friend bool operator==(const Shape& a, const Shape& b) noexcept = default;

 private:
  Index dimensions_;
  int64_t element_count_ = 1;
};

/// What Shape::indices() returns: `for (const Index& index : shape.indices())`.
class FERRULE_API IndexRange {
 public:
  class Iterator {
   public:
    using value_type = Index;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(const Shape& shape)
        : dimensions_(shape.extents()),
          index_(Index::filled(shape.rank(), 0)),
          remaining_(shape.element_count()) {}

    const Index& operator*() const noexcept { return index_; }
    Iterator& operator++() noexcept {
      --remaining_;
      for (int axis = index_.rank() - 1; axis >= 0 && ++index_[axis] == dimensions_[axis]; --axis) {
        index_[axis] = 0;
      }
      return *this;
    }
    void operator++(int) noexcept { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const noexcept { return remaining_ == 0; }

   private:
    Index dimensions_;
    Index index_;
    int64_t remaining_;
  };

  explicit IndexRange(const Shape& shape) : shape_(shape) {}
  Iterator begin() const { return Iterator(shape_); }
  static std::default_sentinel_t end() noexcept { return {}; }

 private:
  Shape shape_;
};

inline IndexRange Shape::indices() const noexcept { return IndexRange(*this); }

/// "[1, 224, 224, 3]"
FERRULE_API std::string to_string(const Index& index);
FERRULE_API std::string to_string(const Shape& shape);

}  // namespace ferrule
