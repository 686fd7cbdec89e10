#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

namespace ferrule {

/// A span that keeps its elements alive. Accessors return one when they are called on a temporary,
/// so that `for (float v : execution.output(0).values<float>())` is safe.
///
/// It is also a std::span, which owns nothing: hold it as `auto`.
template <typename T>
class SharedSpan : public std::span<T> {
 public:
  SharedSpan(std::span<T> elements, std::shared_ptr<const void> owner) noexcept
      : std::span<T>(elements), owner_(std::move(owner)) {}

  SharedSpan first(size_t count) const noexcept { return subspan(0, count); }
  SharedSpan last(size_t count) const noexcept { return subspan(this->size() - count); }
  SharedSpan subspan(size_t offset, size_t count = std::dynamic_extent) const noexcept {
    return {std::span<T>::subspan(offset, count), owner_};
  }
  template <size_t Count>
  SharedSpan first() const noexcept {
    return first(Count);
  }
  template <size_t Count>
  SharedSpan last() const noexcept {
    return last(Count);
  }
  template <size_t Offset, size_t Count = std::dynamic_extent>
  SharedSpan subspan() const noexcept {
    return subspan(Offset, Count);
  }

 private:
  std::shared_ptr<const void> owner_;
};

}  // namespace ferrule
