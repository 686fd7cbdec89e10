// The operations on images, which may have their channels first.
#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"
#include "nnapi/operations.h"

namespace ferrule::compat::nnapi {
namespace {

/// Padding and strides, which NNAPI spells in two ways.
struct WindowInputs {
  /// `first` is the padding's input, and `more` counts the integers after the strides.
  WindowInputs(const Translator& op, size_t first, size_t more) {
    const size_t fourth_after = first + 3 + more;
    const bool is_explicit =
        fourth_after < op.input_count() && op.input(fourth_after).kind == Kind::int32;
    if (is_explicit) {
      amounts = {0,
                 0,
                 op.integer(first + 2),
                 op.integer(first + 3),
                 op.integer(first),
                 op.integer(first + 1),
                 0,
                 0};
    } else {
      const int32_t code = op.integer(first);
      if (code != 1 && code != 2)
        fail(ErrorCode::invalid_model, "there is no padding with the code {}", code);
      if (code == 1) padding = fb::Padding::same;
    }
    next = first + (is_explicit ? 4 : 1);
    stride_x = op.integer(next++);
    stride_y = op.integer(next++);
  }

  bool is_padded() const { return std::ranges::any_of(amounts, std::identity()); }

  fb::Padding padding = fb::Padding::valid;
  /// As PAD takes them; empty unless they are explicit.
  std::vector<int32_t> amounts;
  int32_t stride_x = 1;
  int32_t stride_y = 1;
  /// The input after the strides.
  size_t next = 0;
};

/// Input 0, with its channels last.
int32_t image_of(Translator& op, bool is_channels_first) {
  if (!is_channels_first) return op.tensor(0);
  const int32_t image = op.temporary(op.input(0));
  op.emit("TRANSPOSE", {op.tensor(0), op.constant({0, 2, 3, 1})}, {image});
  return image;
}

void emit_image(std::string_view name, Translator& op, std::vector<int32_t> inputs,
                fb::OptionsUnion options, bool is_channels_first) {
  const int32_t image = is_channels_first ? op.temporary(op.output()) : op.result();
  op.emit(name, std::move(inputs), {image}, std::move(options));
  if (is_channels_first) op.emit("TRANSPOSE", {image, op.constant({0, 3, 1, 2})}, {op.result()});
}

/// `kCounts` says whether the activation follows a multiplier or a number of groups. Those follow
/// from the shapes too.
template <typename Options, bool kCounts>
void convolution(std::string_view name, Translator& op) {
  const WindowInputs window(op, 3, kCounts ? 2 : 1);
  const size_t activation = window.next + (kCounts ? 1 : 0);
  Options options{.padding = window.padding,
                  .stride_x = window.stride_x,
                  .stride_y = window.stride_y,
                  .activation = fused_activation(op, activation)};
  if (op.has(activation + 2)) {
    options.dilation_x = op.integer(activation + 2);
    options.dilation_y = op.integer(activation + 3);
  }
  const bool is_channels_first = op.flag(activation + 1);
  int32_t image = image_of(op, is_channels_first);
  if (window.is_padded()) {
    const int32_t padded = op.temporary(op.input(0));
    op.emit("PAD", {std::exchange(image, padded), op.constant(window.amounts, {4, 2})}, {padded});
  }
  emit_image(name, op, {image, op.tensor(1), op.tensor(2)}, as_options(options), is_channels_first);
}

/// Whether `before` and `after` are what SAME adds to an axis of `size`.
bool pads_as_same(int64_t size, int64_t kernel, int64_t stride, int64_t before, int64_t after) {
  if (size == 0 || stride < 1) return false;
  const int64_t total = std::max<int64_t>((size - 1) / stride * stride + kernel - size, 0);
  return before == total / 2 && after == total - before;
}

void pool(std::string_view name, Translator& op) {
  const WindowInputs window(op, 1, 3);
  fb::PoolT options{{},
                    window.padding,
                    window.stride_x,
                    window.stride_y,
                    op.integer(window.next),
                    op.integer(window.next + 1),
                    fused_activation(op, window.next + 2)};
  const bool is_channels_first = op.flag(window.next + 3);
  if (window.is_padded()) {
    // A PAD in front would not do, since a pool leaves its padding out of the window.
    const std::vector<uint32_t>& shape = op.input(0).dimensions;
    const size_t y = is_channels_first ? 2 : 1;
    const std::vector<int32_t>& amounts = window.amounts;
    if (shape.size() != 4 ||
        !pads_as_same(shape[y], options.height, options.stride_y, amounts[2], amounts[3]) ||
        !pads_as_same(shape[y + 1], options.width, options.stride_x, amounts[4], amounts[5])) {
      fail(ErrorCode::unsupported, "a pool's explicit padding must be that of SAME or VALID");
    }
    options.padding = fb::Padding::same;
  }
  emit_image(name, op, {image_of(op, is_channels_first)}, as_options(options), is_channels_first);
}

void transpose_convolution(std::string_view name, Translator& op) {
  if (!op.input(3).is_tensor() || op.flag(8))
    fail(ErrorCode::unsupported, "TRANSPOSE_CONV_2D needs implicit padding and its channels last");
  const WindowInputs window(op, 4, 1);
  op.emit(name, {op.tensor(3), op.tensor(1), op.tensor(0), op.tensor(2)}, {op.result()},
          as_options(fb::TransposeConvT{{},
                                        window.padding,
                                        window.stride_x,
                                        window.stride_y,
                                        fused_activation(op, window.next)}));
}

template <typename Options>
void resize(std::string_view name, Translator& op) {
  if (op.input(1).kind != Kind::int32)
    fail(ErrorCode::unsupported, "a resize needs sizes, not factors");
  emit_image(name, op, {image_of(op, op.flag(3)), op.constant({op.integer(2), op.integer(1)})},
             as_options(Options{.align_corners = op.flag(4), .half_pixel = op.flag(5)}),
             op.flag(3));
}

template <typename Options>
void move_blocks(std::string_view name, Translator& op) {
  emit_image(name, op, {image_of(op, op.flag(2))}, as_options(Options{.block = op.integer(1)}),
             op.flag(2));
}

void batch_to_space(std::string_view name, Translator& op) {
  emit_image(name, op, {image_of(op, op.flag(2)), op.tensor(1), op.constant({0, 0, 0, 0}, {2, 2})},
             {}, op.flag(2));
}

void space_to_batch(std::string_view name, Translator& op) {
  emit_image(name, op, {image_of(op, op.flag(3)), op.tensor(1), op.tensor(2)}, {}, op.flag(3));
}

constexpr const char* kPoolSignature = "S(I{6}|I{9})B?>S";
constexpr const char* kCountingSignature = "STT(I{5}|I{8})(B(II)?)?>S";
constexpr const char* kResizeSignature = "S(II|FF)B{0,3}>S";

constexpr std::array kImageRules = {
    Rule{1, "AVERAGE_POOL_2D", kPoolSignature, pool},
    Rule{3, "CONV_2D", "STT(I{4}|I{7})(B(II)?)?>S", convolution<fb::ConvT, false>},
    Rule{4, "DEPTHWISE_CONV_2D", kCountingSignature, convolution<fb::DepthwiseConvT, true>},
    Rule{5, "DEPTH_TO_SPACE", "SIB?>S", move_blocks<fb::DepthToSpaceT>},
    Rule{12, "L2_POOL_2D", kPoolSignature, pool},
    Rule{17, "MAX_POOL_2D", kPoolSignature, pool},
    Rule{23, "RESIZE_BILINEAR", kResizeSignature, resize<fb::ResizeBilinearT>},
    Rule{26, "SPACE_TO_DEPTH", "SIB?>S", move_blocks<fb::SpaceToDepthT>},
    Rule{29, "BATCH_TO_SPACE_ND", "STB?>S", batch_to_space},
    Rule{33, "SPACE_TO_BATCH_ND", "STTB?>S", space_to_batch},
    Rule{55, "CONV_2D", kCountingSignature, convolution<fb::ConvT, true>},
    Rule{91, "TRANSPOSE_CONV", "STT(TI{4}|I{7})B>S", transpose_convolution},
    Rule{94, "RESIZE_NEAREST_NEIGHBOR", kResizeSignature, resize<fb::ResizeNearestT>},
};

}  // namespace

std::span<const Rule> image_rules() { return kImageRules; }

}  // namespace ferrule::compat::nnapi
