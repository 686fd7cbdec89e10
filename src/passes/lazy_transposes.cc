#include "passes/lazy_transposes.h"

#include "graph/symbolic/dims_key.h"
#include "ops/movement/transpose.h"

namespace ferrule::passes {

LazyTransposes::Key LazyTransposes::key_of(TensorId base, const Dims& stored, const Index& axes) {
  Key key{base, {}};
  append_dims(key.second, std::span(stored.begin(), stored.end()));
  append_key(key.second, std::span(axes.begin(), axes.end()));
  return key;
}

const View* LazyTransposes::find(TensorId id) const {
  const auto found = views_.find(id);
  return found == views_.end() ? nullptr : &found->second;
}

View LazyTransposes::view_of(TensorId id) const {
  const View* view = find(id);
  return view != nullptr ? *view : View{resolve(id), Layout::row_major(rewriter_.dims(id))};
}

TensorId LazyTransposes::resolve(TensorId id) const {
  const auto found = aliases_.find(id);
  return found == aliases_.end() ? id : found->second;
}

bool LazyTransposes::is_free(const View& view) const {
  return view.layout.is_row_major() || rewriter_.constant(view.base) != nullptr ||
         made_.contains(key_of(view.base, view.layout.stored, view.layout.axes));
}

TensorId LazyTransposes::realize(const View& view, const Dims& dims) {
  const auto& [base, layout] = view;
  if (layout.is_row_major() && rewriter_.dims(base) == dims) return base;
  if (rewriter_.constant(base) != nullptr) {
    const TensorInfo& info = rewriter_.info(base);
    return rewriter_.transpose_constant(base, layout.stored.example(), layout.axes,
                                        {info.dtype, dims.example(), info.quantization});
  }
  if (layout.is_row_major()) return reshaped(base, dims);
  const Key key = key_of(base, layout.stored, layout.axes);
  if (!made_.contains(key)) emit_transpose(view, rewriter_.add_tensor_like(base, layout.dims()));
  return reshaped(made_.at(key), dims);
}

void LazyTransposes::define(TensorId id, const View& view) {
  views_[id] = view;
  const auto existing = made_.find(key_of(view.base, view.layout.stored, view.layout.axes));
  if (!view.layout.is_row_major() && existing == made_.end()) return emit_transpose(view, id);
  const TensorId source = view.layout.is_row_major() ? view.base : existing->second;
  emit_reshape(source, id);
  if (rewriter_.dims(source) == rewriter_.dims(id)) aliases_[id] = source;
}

void LazyTransposes::remember(TensorId id, const View& view) {
  views_[id] = view;
  if (view.layout.is_row_major()) return;
  made_.try_emplace(key_of(view.base, view.layout.stored, view.layout.axes), id);
}

TensorId LazyTransposes::reshaped(TensorId id, const Dims& dims) {
  if (rewriter_.dims(id) == dims) return id;
  if (!made_.contains(key_of(id, dims))) emit_reshape(id, rewriter_.add_tensor_like(id, dims));
  return made_.at(key_of(id, dims));
}

void LazyTransposes::emit_reshape(TensorId from, TensorId to) {
  const Dims dims = rewriter_.dims(to);
  rewriter_.emit(*current_, {reshape_to(dims), {from}, {to}});
  made_.try_emplace(key_of(from, dims), to);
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
