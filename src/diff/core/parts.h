// A tensor can hold values of very different sizes, such as a detector's boxes in pixels beside its
// scores from 0 to 1. An error that is nothing to the one can wipe out the other, so each such part
// is judged on its own scale.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "diff/core/compare.h"
#include "diff/core/part_labels.h"

namespace ferrule::verify {

/// Scores below this are taken to mean "nothing found", and are judged as if they reached it.
inline constexpr double kLeastScoreScale = 0.25;

/// The parts of one tensor's value. Elements fall into different parts when the graph joins them
/// from different results, when some indices of an axis hold far larger values than all others, or
/// when some are an attention mask's hugely negative numbers.
class Parts {
 public:
  struct Part {
    /// The largest finite magnitude, as a real value.
    double peak = 0;
    /// Whether it is the result of a logistic function, or a whole tensor from a softmax.
    bool holds_scores = false;
  };

  Parts(const Labels& labels, const Tensor& value);

  size_t count() const noexcept { return parts_.size(); }
  const Part& operator[](size_t part) const noexcept { return parts_[part]; }
  /// The part of the element at that position.
  size_t of(size_t element) const noexcept { return members_.empty() ? 0 : members_[element]; }
  /// The peak of the whole tensor without its mask.
  double peak() const noexcept { return peak_; }

  /// By part, the largest real difference between two values of this tensor.
  std::vector<double> errors(const Tensor& expected, const Tensor& actual) const;
  /// Allows each element the real error that `bound` gives for its part.
  Tolerance tolerance(const std::function<double(const Part&)>& bound) const;

 private:
  void group_by_label(const Labels& labels, std::span<const float> values);
  void split_along_an_axis(const Shape& shape, std::span<const float> values);
  /// Makes a new part of the elements for whose positions `belongs` is true.
  void add_part(std::span<const float> values, const std::function<bool(size_t)>& belongs);

  std::vector<Part> parts_;
  /// By element; empty when there is one part.
  std::vector<uint8_t> members_;
  double peak_ = 0;
  /// The real size of a stored unit.
  double step_ = 1;
};

/// Allows each element of a float tensor `share` of its part's peak. A part is never held to less
/// than a hundredth of the tensor's peak, since it may consist of the rounding errors of the rest.
Tolerance share_of_each_part(const Labels& labels, const Tensor& expected, double share);

}  // namespace ferrule::verify
