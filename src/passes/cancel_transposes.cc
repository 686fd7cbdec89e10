// Moves transposes down the graph until they cancel. A node that reads a transpose, and that can
// work in any order of axes, gets a "twin": the same op applied to the transpose's source. The
// node's own result is then a transpose of the twin's, and so on down the graph.
#include <algorithm>
#include <bit>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/compare.h"
#include "ops/elementwise/unary.h"
#include "ops/movement/common.h"
#include "ops/movement/concat.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "ops/quantization/convert.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "passes/lazy_transposes.h"
#include "tensor/convert.h"

namespace ferrule::passes {
namespace {

using ops::movement::wrap_axis;

/// `part` broadcasts to `whole`, and `whole` equals `target` apart from axes of dimension 1.
/// Returns `part` reshaped so that it broadcasts to `target` in the same way.
Dims with_axes_of(const Dims& target, const Dims& whole, const Dims& part) {
  Dims dims;
  int axis = 0;
  for (const Dim dim : target) {
    while (dim != 1 && whole[axis] == 1) ++axis;
    dims.push_back(dim == 1 ? 1 : part[axis++]);
  }
  return dims;
}

class Canceller {
 public:
  explicit Canceller(Rewriter& rewriter) : rewriter_(rewriter), lazy_(rewriter) {}

  void visit(const Node& node) {
    const auto is_transpose = [&](TensorId id) { return lazy_.find(id) != nullptr; };
    lazy_.visit(node);
    const bool is_affected =
        node.op.is<ops::Transpose>() || std::ranges::any_of(node.inputs, is_transpose);
    if (is_affected && has_plain_operands(node) && replace(node)) return;
    // Importers turn Identity and Dropout into a reshape that changes nothing. Its readers bypass
    // it, since it would prevent fusion.
    if (node.op.is<ops::Reshape>() &&
        rewriter_.dims(node.inputs[0]) == rewriter_.dims(node.outputs[0]) &&
        rewriter_.info(node.inputs[0]) == rewriter_.info(node.outputs[0])) {
      lazy_.alias(node.outputs[0], node.inputs[0]);
    }
    const auto is_alias = [&](TensorId id) { return lazy_.resolve(id) != id; };
    if (std::ranges::none_of(node.inputs, is_alias)) return;
    Node rewired = node;
    for (TensorId& id : rewired.inputs) id = lazy_.resolve(id);
    rewriter_.emit(node, std::move(rewired));
  }

 private:
  /// Whether a twin can take the node's operands. Empty tensors are left alone, and per-channel
  /// scales are tied to their axis.
  bool has_plain_operands(const Node& node) const {
    const auto is_plain = [&](TensorId id) {
      if (id == TensorId::none) return true;
      const TensorInfo& info = rewriter_.info(id);
      return !info.quantization.is_per_channel() && info.shape.element_count() > 0;
    };
    return std::ranges::all_of(node.inputs, is_plain) &&
           std::ranges::all_of(node.outputs, is_plain);
  }

  bool replace(const Node& node) {
    if (node.op.is<ops::Unary, ops::Binary, ops::Convert, ops::Compare, ops::Select>()) {
      return replace_elementwise(node);
    }
    if (node.op.is<ops::Concat>()) return replace_concat(node);
    // The remaining ops take data in input 0.
    const View* const found = lazy_.find(node.inputs[0]);
    if (found != nullptr) {
      if (node.op.is<ops::Reshape, ops::Squeeze, ops::ExpandDims>())
        return follow_reshape(node, *found);
      if (node.op.is<ops::Pad, ops::MirrorPad>()) return replace_pad(node, *found);
      if (node.op.is<ops::Slice, ops::StridedSlice>()) return replace_slice(node, *found);
    }
    // The other inputs of these must be constants.
    const auto is_fixed = [&](TensorId id) {
      return id == TensorId::none || rewriter_.constant(id);
    };
    if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_fixed)) return false;
    if (node.op.is<ops::Transpose>()) return replace_transpose(node);
    const View& view = *found;
    if (node.op.is<ops::Split>()) return replace_split(node, view);

    if (node.op.is<ops::Reduce, ops::ArgMax>()) return replace_reduction(node, view);
    const Index& axes = view.layout.axes;
    if (!node.op.is<ops::Softmax, ops::LogSoftmax>() || axes.rank() == 0 ||
        axes[axes.rank() - 1] != axes.rank() - 1) {
      return false;
    }
    return emit_twin(node, node.op, {stored(view)}, axes);
  }

  std::vector<int64_t> integers(TensorId id) const {
    const std::vector<double> values = stored_values(*rewriter_.constant(id));
    return {values.begin(), values.end()};
  }

  /// The memory of `view` as a row-major tensor, which is what a twin reads.
  TensorId stored(const View& view) {
    return lazy_.realize({view.base, Layout::row_major(view.layout.stored)}, view.layout.stored);
  }

  /// Emits the twin of `node`, whose axis `axes[i]` is the node's axis i. `dims`, if given, are
  /// those of the twin's only result; it may add or drop axes of dimension 1.
  bool emit_twin(const Node& node, Op op, std::vector<TensorId> inputs, const Index& axes,
                 const std::optional<Dims>& dims = {}) {
    std::vector<View> results;
    Node twin{std::move(op), std::move(inputs)};
    for (const TensorId id : node.outputs) {
      const Layout layout{permuted(rewriter_.dims(id), inverse(axes)), axes};
      twin.outputs.push_back(rewriter_.add_tensor_like(id, dims.value_or(layout.stored)));
      rewriter_.set_original(twin.outputs.back(), id, axes);
      results.push_back({twin.outputs.back(), layout});
    }
    rewriter_.emit(node, std::move(twin));
    for (size_t i = 0; i < results.size(); ++i) lazy_.define(node.outputs[i], results[i]);
    return true;
  }

  bool replace_transpose(const Node& node) {
    const TensorId input = node.inputs[0];
    const TensorId output = node.outputs[0];
    if (rewriter_.info(input).quantization != rewriter_.info(output).quantization) return false;
    Index permutation;
    for (const int64_t axis : integers(node.inputs[1])) {
      permutation.push_back(wrap_axis(axis, rewriter_.shape(input).rank()));
    }
    View view = lazy_.view_of(input);
    view.layout = view.layout.transposed(permutation);
    if (view.base != input || lazy_.is_free(view)) {
      lazy_.define(output, view);
    } else {
      lazy_.remember(output, view);
    }
    // The importer added `input` and transposed it to get a tensor of the file. Record the link, so
    // that reports can use the file's tensor and layout.
    if (view.base == input && rewriter_.tensor(input).source_id < 0 &&
        rewriter_.tensor(output).source_id >= 0) {
      rewriter_.set_original(input, output, permutation);
    }
    return true;
  }

  bool follow_reshape(const Node& node, const View& view) {
    const TensorId output = node.outputs[0];
    const std::optional<Layout> layout = view.layout.reshaped(rewriter_.dims(output));
    if (!layout || rewriter_.info(view.base).quantization != rewriter_.info(output).quantization) {
      return false;
    }
    if (!layout->is_row_major()) {
      lazy_.remember(output, {view.base, *layout});
      return false;
    }
    lazy_.define(output, {view.base, *layout});
    return true;
  }

  /// Each input of `node`, with its axes in the order of `lead`. Nothing if that needs new
  /// transposes, unless `lead` is a channels-last image and at most half of the inputs need one.
  std::optional<std::vector<View>> arrange_like(const Node& node, const Layout& lead) const {
    std::vector<View> views;
    size_t costly = 0;
    for (const TensorId id : node.inputs) {
      View view = lazy_.view_of(id);
      if (view.layout.axes.rank() > lead.axes.rank()) return {};
      view.layout = view.layout.with_rank(lead.axes.rank()).transposed(inverse(lead.axes));
      costly += lazy_.is_free(view) ? 0 : 1;
      views.push_back(view);
    }
    if (costly > (lead.is_channels_last() ? views.size() / 2 : 0)) return {};
    return views;
  }

  bool replace_elementwise(const Node& node) {
    const Shape& shape = rewriter_.shape(node.outputs[0]);
    const auto leader = std::ranges::find_if(node.inputs, [&](TensorId id) {
      return lazy_.find(id) != nullptr && rewriter_.shape(id) == shape;
    });
    const auto* select = node.op.as<ops::Select>();
    if (leader == node.inputs.end() || (select != nullptr && select->by_rows)) return false;
    const View lead = *lazy_.find(*leader);
    const std::optional<std::vector<View>> views = arrange_like(node, lead.layout);
    if (!views) return false;
    // The twin keeps the source's axes of dimension 1 where it can, because a reshape between the
    // two would stop a backend from fusing them.
    const Dims& whole = lead.layout.stored;
    const Dims source = rewriter_.dims(lead.base);
    const Dims& target = long_dimensions(source) == long_dimensions(whole) ? source : whole;
    std::vector<TensorId> inputs;
    for (const View& view : *views) {
      inputs.push_back(lazy_.realize(view, with_axes_of(target, whole, view.layout.dims())));
    }
    return emit_twin(node, node.op, std::move(inputs), lead.layout.axes, target);
  }

  bool replace_concat(const Node& node) {
    const auto& concat = node.op.get<ops::Concat>();
    if (concat.new_axis) return false;
    const Layout lead =
        lazy_
            .find(*std::ranges::find_if(node.inputs,
                                        [&](TensorId id) { return lazy_.find(id) != nullptr; }))
            ->layout;
    const std::optional<std::vector<View>> views = arrange_like(node, lead);
    if (!views) return false;
    std::vector<TensorId> inputs;
    for (const View& view : *views) inputs.push_back(lazy_.realize(view, view.layout.dims()));
    return emit_twin(node, ops::Concat{stored_axis(lead, concat.axis)}, std::move(inputs),
                     lead.axes);
  }

  static int stored_axis(const Layout& layout, int64_t axis) {
    return static_cast<int>(layout.axes[static_cast<int>(wrap_axis(axis, layout.axes.rank()))]);
  }

  bool replace_split(const Node& node, const View& view) {
    const auto& split = node.op.get<ops::Split>();
    if (split.drop_axis) return false;
    std::vector<TensorId> inputs = node.inputs;
    const bool takes_axis = inputs.size() > 1 && inputs[1] != TensorId::none;
    const int64_t axis = stored_axis(view.layout, takes_axis ? integers(inputs[1])[0] : split.axis);
    inputs[0] = stored(view);
    if (takes_axis) inputs[1] = rewriter_.add_integers({&axis, 1}, rewriter_.shape(inputs[1]));
    return emit_twin(node, ops::Split{static_cast<int>(axis)}, std::move(inputs), view.layout.axes);
  }

  /// Input `i`, which lists `count` integers for each axis, in the order of the stored axes. Axes
  /// past the list's end get `missing`.
  TensorId permute_list(const Node& node, size_t i, const View& view, size_t count,
                        int64_t missing) {
    std::vector<Dim> given = rewriter_.integers(node.inputs[i]).value();
    const int rank = view.layout.axes.rank();
    given.resize(count * static_cast<size_t>(rank), missing);
    std::vector<Dim> entries;
    for (const int64_t axis : inverse(view.layout.axes)) {
      std::ranges::copy(std::span(given).subspan(count * static_cast<size_t>(axis), count),
                        std::back_inserter(entries));
    }
    const TensorInfo& list = rewriter_.info(node.inputs[i]);
    return rewriter_.add_integers(node, entries, list.dtype, count == 1 ? Shape{rank} : list.shape);
  }

  bool replace_pad(const Node& node, const View& view) {
    if (!rewriter_.integers(node.inputs[1])) return false;
    std::vector<TensorId> inputs = node.inputs;
    inputs[0] = stored(view);
    inputs[1] = permute_list(node, 1, view, 2, 0);
    return emit_twin(node, node.op, std::move(inputs), view.layout.axes);
  }

  /// `slice`, which has `entries` entries, for the stored axes. Nothing if it adds or drops axes.
  static std::optional<ops::StridedSlice> permute_masks(const ops::StridedSlice& slice,
                                                        int64_t entries, const Index& axes) {
    if ((slice.ellipsis_mask | slice.new_axis_mask | slice.shrink_axis_mask) != 0) return {};
    ops::StridedSlice result{.end_is_offset = slice.end_is_offset};
    for (int axis = 0; axis < axes.rank(); ++axis) {
      const auto moved = [&](uint32_t mask) {
        return (axis < entries ? mask >> axis & 1U : 1U) << axes[axis];
      };
      result.begin_mask |= moved(slice.begin_mask);
      result.end_mask |= moved(slice.end_mask);
    }
    return result;
  }

  bool replace_slice(const Node& node, const View& view) {
    const auto is_known = [&](TensorId id) { return rewriter_.integers(id).has_value(); };
    if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_known)) return false;
    Op op = node.op;
    if (const auto* strided = op.as<ops::StridedSlice>()) {
      const auto moved = permute_masks(*strided, rewriter_.shape(node.inputs[1]).element_count(),
                                       view.layout.axes);
      if (!moved) return false;
      op = *moved;
    }
    std::vector inputs = {stored(view)};
    for (size_t i = 1; i < node.inputs.size(); ++i)
      inputs.push_back(permute_list(node, i, view, 1, 1));
    return emit_twin(node, std::move(op), std::move(inputs), view.layout.axes);
  }

  bool replace_reduction(const Node& node, const View& view) {
    const Index& axes = view.layout.axes;
    const auto* reduce = node.op.as<ops::Reduce>();
    // A quantized product rounds after each factor, so their order matters.
    if (axes.rank() == 0 || (reduce != nullptr && reduce->kind == ops::ReduceKind::prod)) {
      return false;
    }
    std::vector<int64_t> reduced;
    uint32_t mask = 0;
    for (const int64_t axis : integers(node.inputs[1])) {
      mask |= 1U << reduced.emplace_back(stored_axis(view.layout, axis));
    }
    // Backends are quickest along neighbouring axes, and along rows above all.
    const int last = axes.rank() - 1;
    // A norm along a free length lies between convolutions, where transposes would cost more.
    const bool leaves_rows = mask == 1U << axes[last] && axes[last] != last &&
                             rewriter_.dims(node.inputs[0]).back().is_constant();
    if (leaves_rows || !std::has_single_bit((mask >> std::countr_zero(mask)) + 1)) return false;
    Index kept;
    for (const int64_t axis : axes) {
      const int dropped_before = std::popcount(mask & ((1U << axis) - 1));
      if ((mask >> axis & 1) == 0) kept.push_back(axis - dropped_before);
    }
    const TensorId list = rewriter_.add_integers(reduced, rewriter_.shape(node.inputs[1]));
    return emit_twin(node, node.op, {stored(view), list},
                     reduce != nullptr && reduce->keep_dims ? axes : kept);
  }

  Rewriter& rewriter_;
  LazyTransposes lazy_;
};

}  // namespace

void cancel_transposes(Rewriter& rewriter) {
  Canceller canceller(rewriter);
  for (const Node* node : rewriter.nodes()) canceller.visit(*node);
}

}  // namespace ferrule::passes
