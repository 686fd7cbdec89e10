#include "passes/lazy_transposes.h"

#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"

namespace ferrule::passes {

LazyTransposes::Key LazyTransposes::key_of(TensorId base, const Shape& stored, const Index& axes) {
  return {base, {stored.begin(), stored.end()}, {axes.begin(), axes.end()}};
}

const View* LazyTransposes::find(TensorId id) const {
  const auto found = views_.find(id);
  return found == views_.end() ? nullptr : &found->second;
}

View LazyTransposes::view_of(TensorId id) const {
  const View* view = find(id);
  return view != nullptr ? *view : View{resolve(id), Layout::row_major(rewriter_.shape(id))};
}

TensorId LazyTransposes::resolve(TensorId id) const {
  const auto found = aliases_.find(id);
  return found == aliases_.end() ? id : found->second;
}

bool LazyTransposes::is_free(const View& view) const {
  return view.layout.is_row_major() || rewriter_.constant(view.base) != nullptr ||
         made_.contains(key_of(view.base, view.layout.stored, view.layout.axes));
}

TensorId LazyTransposes::realize(const View& view, const Shape& shape) {
  const auto& [base, layout] = view;
  if (layout.is_row_major() && rewriter_.shape(base) == shape) return base;
  if (rewriter_.constant(base) != nullptr) {
    const TensorInfo& info = rewriter_.info(base);
    return rewriter_.transpose_constant(base, layout.stored, layout.axes,
                                        {info.dtype, shape, info.quantization});
  }
  if (layout.is_row_major()) return reshaped(base, shape);
  const Key key = key_of(base, layout.stored, layout.axes);
  if (!made_.contains(key)) emit_transpose(view, add_alike(base, layout.shape()));
  return reshaped(made_.at(key), shape);
}

void LazyTransposes::define(TensorId id, const View& view) {
  views_[id] = view;
  const auto existing = made_.find(key_of(view.base, view.layout.stored, view.layout.axes));
  if (!view.layout.is_row_major() && existing == made_.end()) return emit_transpose(view, id);
  const TensorId source = view.layout.is_row_major() ? view.base : existing->second;
  emit_reshape(source, id);
  if (rewriter_.shape(source) == rewriter_.shape(id)) aliases_[id] = source;
}

void LazyTransposes::remember(TensorId id, const View& view) {
  views_[id] = view;
  if (view.layout.is_row_major()) return;
  made_.try_emplace(key_of(view.base, view.layout.stored, view.layout.axes), id);
}

TensorId LazyTransposes::add_alike(TensorId model, const Shape& shape) {
  const TensorDef& tensor = rewriter_.tensor(model);
  return rewriter_.add_tensor({tensor.name, {tensor.info.dtype, shape, tensor.info.quantization}});
}

TensorId LazyTransposes::reshaped(TensorId id, const Shape& shape) {
  if (rewriter_.shape(id) == shape) return id;
  if (!made_.contains(key_of(id, shape))) emit_reshape(id, add_alike(id, shape));
  return made_.at(key_of(id, shape));
}

void LazyTransposes::emit_reshape(TensorId from, TensorId to) {
  const Shape& shape = rewriter_.shape(to);
  rewriter_.emit(*current_,
                 {ops::Reshape{std::vector<int64_t>(shape.begin(), shape.end())}, {from}, {to}});
  made_.try_emplace(key_of(from, shape), to);
}

void LazyTransposes::emit_transpose(const View& view, TensorId to) {
  const auto& [stored, axes] = view.layout;
  const TensorId from = reshaped(view.base, stored);
  rewriter_.emit(
      *current_,
      {ops::Transpose{}, {from, rewriter_.add_integers({axes.begin(), axes.end()})}, {to}});
  made_[key_of(view.base, stored, axes)] = to;
}

}  // namespace ferrule::passes
