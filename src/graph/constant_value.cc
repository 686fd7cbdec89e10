#include "graph/constant_value.h"

#include <array>
#include <mutex>
#include <utility>
#include <vector>

#include <algorithm>
#include "base/file.h"
#include "base/interrupt.h"

namespace ferrule {
namespace {

/// Values up to this size are identified by their bytes, since each plan computes its own.
constexpr size_t kLargestKeyedByBytes = 512;
/// The most recipes that one load() may run. It bounds the recursion and the repeated work in a
/// long chain of constants.
constexpr int kMostRecipes = 24;

std::shared_ptr<const Tensor> read(const TensorInfo& info, std::span<const std::byte> bytes,
                                   const std::shared_ptr<const FileBytes>& file) {
  const std::shared_ptr<const std::byte> copy = file->copy_of(bytes);
  return std::make_shared<const Tensor>(copy
                                            ? Tensor::borrow(info, {copy.get(), bytes.size()}, copy)
                                            : Tensor::borrow(info, bytes, file));
}

std::shared_ptr<const Tensor> compute_from(std::span<const ConstantValue> sources,
                                           const ConstantValue::Compute& compute) {
  check_interrupt();
  std::vector<std::shared_ptr<const Tensor>> loaded;
  std::vector<const Tensor*> values;
  for (const ConstantValue& source : sources) {
    values.push_back(loaded.emplace_back(source.load()).get());
  }
  return std::make_shared<const Tensor>(compute(values));
}

}  // namespace

struct ConstantValue::Recipe {
  TensorInfo info;
  std::function<std::shared_ptr<const Tensor>()> make;
  std::vector<ConstantValue> sources;
  /// Where the bytes lie in a file; null for a computed value.
  const void* address = nullptr;
  /// How many recipes make() runs at most, this one included.
  int cost = 1;

  std::mutex mutex;
  std::weak_ptr<const Tensor> loaded;
  std::shared_ptr<const Tensor> kept;
  std::shared_ptr<const Tensor> pinned;
};

ConstantValue ConstantValue::in_file(TensorInfo info, std::span<const std::byte> bytes,
                                     std::shared_ptr<const FileBytes> file) {
  if (bytes.size() < kSmallestDeferred) return read(info, bytes, file);
  ConstantValue value;
  value.recipe_ = std::make_shared<Recipe>();
  Recipe& recipe = *value.recipe_;
  recipe.info = std::move(info);
  recipe.make = [&recipe, bytes, file = std::move(file)] { return read(recipe.info, bytes, file); };
  recipe.address = bytes.data();
  return value;
}

ConstantValue ConstantValue::computed(TensorInfo info, std::vector<ConstantValue> sources,
                                      Compute compute) {
  int cost = 1;
  for (const ConstantValue& source : sources) cost += source.recipe_ ? source.recipe_->cost : 0;
  if (info.byte_size() < kSmallestDeferred || cost > kMostRecipes) {
    return compute_from(sources, compute);
  }
  ConstantValue value;
  value.recipe_ = std::make_shared<Recipe>();
  value.recipe_->info = std::move(info);
  value.recipe_->sources = std::move(sources);
  value.recipe_->make = [&sources = value.recipe_->sources, compute = std::move(compute)] {
    return compute_from(sources, compute);
  };
  value.recipe_->cost = cost;
  return value;
}

const TensorInfo& ConstantValue::info() const noexcept {
  return recipe_ ? recipe_->info : value_->info();
}

std::shared_ptr<const Tensor> ConstantValue::load() const {
  if (!recipe_) return value_;
  {
    const std::lock_guard lock(recipe_->mutex);
    if (auto loaded = recipe_->loaded.lock()) return loaded;
  }
  // Made outside the lock, since checking for an interrupt can wait for another thread.
  std::shared_ptr<const Tensor> made = recipe_->make();
  const std::lock_guard lock(recipe_->mutex);
  if (auto loaded = recipe_->loaded.lock()) return loaded;
  recipe_->loaded = made;
  return made;
}

const Tensor* ConstantValue::get() const {
  if (!recipe_) return value_.get();
  std::shared_ptr<const Tensor> loaded = load();
  const std::lock_guard lock(recipe_->mutex);
  recipe_->kept = std::move(loaded);
  return recipe_->kept.get();
}

std::vector<ConstantValue> ConstantValue::stored_sources() const {
  if (!recipe_) return {};
  if (recipe_->address != nullptr) return {*this};
  std::vector<ConstantValue> stored;
  for (const ConstantValue& source : recipe_->sources) {
    std::ranges::move(source.stored_sources(), std::back_inserter(stored));
  }
  return stored;
}

void ConstantValue::pin() const {
  for (const ConstantValue& stored : stored_sources()) {
    std::shared_ptr<const Tensor> loaded = stored.load();
    const std::lock_guard lock(stored.recipe_->mutex);
    stored.recipe_->pinned = std::move(loaded);
  }
}

void ConstantValue::unpin() const {
  for (const ConstantValue& stored : stored_sources()) {
    const std::lock_guard lock(stored.recipe_->mutex);
    stored.recipe_->pinned = nullptr;
  }
}

const void* ConstantValue::identity() const noexcept {
  if (!recipe_) return value_ ? value_->bytes().data() : nullptr;
  return recipe_->address != nullptr ? recipe_->address : recipe_.get();
}

void ConstantValue::append_key(std::string& key) const {
  key += *this ? 'c' : '-';
  if (!*this) return;
  ferrule::append_key(key, info());
  if (info().byte_size() <= kLargestKeyedByBytes) {
    ferrule::append_key(key, value_->bytes());
  } else {
    const std::array address = {identity()};
    ferrule::append_key(key, std::span<const void* const>(address));
  }
}

void append_key(std::string& key, const TensorInfo& info) {
  key += {static_cast<char>(info.dtype), static_cast<char>(info.quantization.axis)};
  append_key(key, std::span(info.shape.begin(), info.shape.end()));
  append_key(key, std::span(info.quantization.scales));
  append_key(key, std::span(info.quantization.zero_points));
}

}  // namespace ferrule
