#include "formats/tflite/source.h"
#include "base/file.h"

namespace ferrule::tflite {

std::span<const std::byte> Source::custom_options() const {
  if (op.custom_options_offset() <= 1) {
    if (op.custom_options() == nullptr) return {};
    return std::as_bytes(std::span(op.custom_options()->data(), op.custom_options()->size()));
  }
  const std::span<const std::byte> file = reader.file()->bytes();
  if (op.custom_options_offset() > file.size() ||
      op.custom_options_size() > file.size() - op.custom_options_offset()) {
    fail(ErrorCode::invalid_model, "its options lie past the end of the file");
  }
  return file.subspan(op.custom_options_offset(), op.custom_options_size());
}

std::vector<TensorInfo> Source::intermediates() const {
  std::vector<TensorInfo> infos;
  for (const int32_t id : reader.copy(op.intermediates())) {
    if (id < 0 || id >= std::ssize(graph.tensors)) {
      fail(ErrorCode::invalid_model, "an intermediate is tensor {}, and there are {} tensors", id,
           graph.tensors.size());
    }
    const TensorInfo& info = graph.info(TensorId{id});
    reader.count_copy(sizeof(info) + info.quantization.scales.size() * sizeof(float));
    infos.push_back(info);
  }
  return infos;
}

Activation activation(fb::Activation stored) {
  // clang-format off
  switch (stored) {
    case fb::Activation::none:         return Activation::none;
    case fb::Activation::relu:         return Activation::relu;
    case fb::Activation::relu6:        return Activation::relu6;
    case fb::Activation::relu_n1_to_1: return Activation::relu_n1_to_1;
    default: break;
  }
  // clang-format on
  fail(ErrorCode::unsupported, "its fused activation, number {}, is not a kind of ReLU",
       static_cast<int>(stored));
}

}  // namespace ferrule::tflite
