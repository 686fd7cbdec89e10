#include "ferrule/shape.h"

#include "base/arithmetic.h"
#include "base/fail.h"

namespace ferrule {
namespace {

void check_rank(int64_t rank) {
  if (rank < 0 || rank > kMaxRank) {
    fail(ErrorCode::invalid_argument, "a rank of {} is outside the limit of 0 to {}", rank,
         kMaxRank);
  }
}

}  // namespace

Index::Index(std::span<const int64_t> values) {
  check_rank(std::ssize(values));
  std::copy(values.begin(), values.end(), values_.begin());
  rank_ = static_cast<int>(values.size());
}

Index Index::filled(int rank, int64_t value) {
  check_rank(rank);
  Index index;
  std::fill_n(index.values_.begin(), rank, value);
  index.rank_ = rank;
  return index;
}

void Index::push_back(int64_t value) {
  check_rank(rank_ + 1);
  (*this)[rank_++] = value;
}

Shape::Shape(const Index& dimensions) : dimensions_(dimensions) {
  int64_t nonzero_product = 1;
  for (const int64_t dimension : dimensions) {
    if (dimension < 0) {
      fail(ErrorCode::invalid_argument, "shape {} has a negative dimension", to_string(dimensions));
    }
    const auto product = checked_multiply(nonzero_product, std::max<int64_t>(dimension, 1));
    if (!product || *product > kMaxElements) {
      fail(ErrorCode::invalid_argument, "shape {} is over the limit of {} elements",
           to_string(dimensions), kMaxElements);
    }
    nonzero_product = *product;
    element_count_ *= dimension;
  }
}

int64_t Shape::product(int first, int last) const noexcept {
  int64_t result = 1;
  for (int axis = first; axis < last; ++axis) result *= dimensions_[axis];
  return result;
}

Index Shape::strides() const noexcept {
  Index strides = dimensions_;
  int64_t stride = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= dimensions_[axis];
  }
  return strides;
}

bool Shape::contains(const Index& index) const noexcept {
  return std::equal(index.begin(), index.end(), begin(), end(),
                    [](int64_t at, int64_t dimension) { return at >= 0 && at < dimension; });
}

int64_t Shape::flatten(const Index& index) const {
  if (!contains(index)) {
    fail(ErrorCode::invalid_argument, "index {} is outside shape {}", to_string(index),
         to_string(*this));
  }
  int64_t position = 0;
  for (int axis = 0; axis < rank(); ++axis) position = position * dimensions_[axis] + index[axis];
  return position;
}

Index Shape::unflatten(int64_t position) const {
  if (position < 0 || position >= element_count_) {
    fail(ErrorCode::invalid_argument, "flat index {} is outside shape {}", position,
         to_string(*this));
  }
  Index index = dimensions_;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    index[axis] = position % dimensions_[axis];
    position /= dimensions_[axis];
  }
  return index;
}

std::string to_string(const Index& index) {
  std::string text = "[";
  for (int axis = 0; axis < index.rank(); ++axis) {
    if (axis > 0) text += ", ";
    text += std::to_string(index[axis]);
  }
  return text + "]";
}

std::string to_string(const Shape& shape) { return to_string(shape.extents()); }

}  // namespace ferrule
