#include "description/description.h"

#include <map>

#include "base/fail.h"
#include "formats/tflite/builtin_names.h"

namespace ferrule::compat {
namespace {

/// A FlatBuffer ends at 2 GiB, and the tables need some of that.
constexpr size_t kMostBytes = size_t{1920} << 20;
constexpr size_t kBufferAlignment = 16;
constexpr uint32_t kFormatVersion = 3;

}  // namespace

fb::OperatorCodeT builtin(std::string_view name) {
  for (int32_t code = 0; !tflite::builtin_name(code).empty(); ++code) {
    if (tflite::builtin_name(code) == name) return {.code = code};
  }
  fail(ErrorCode::unsupported, "there is no operator called {}", name);
}

Description::Description() : buffers_{fb::CreateBuffer(builder_)} {}  // Buffer 0 stands for none.

int32_t Description::add_tensor(fb::TensorT tensor, std::span<const std::byte> values) {
  if (builder_.GetSize() + values.size() > kMostBytes)
    fail(ErrorCode::over_limit, "the weights are over the limit of {} MiB", kMostBytes >> 20);
  if (!values.empty()) {
    builder_.ForceVectorAlignment(values.size(), 1, kBufferAlignment);
    const auto data =
        builder_.CreateVector(reinterpret_cast<const uint8_t*>(values.data()), values.size());
    tensor.buffer = static_cast<uint32_t>(buffers_.size());
    buffers_.push_back(fb::CreateBuffer(builder_, data));
  }
  tensors_.push_back(fb::Tensor::Pack(builder_, &tensor));
  return static_cast<int32_t>(tensors_.size() - 1);
}

void Description::add_operator(const fb::OperatorCodeT& code, fb::OperatorT op) {
  op.code_index = static_cast<uint32_t>(codes_.size());
  codes_.push_back(fb::OperatorCode::Pack(builder_, &code));
  operators_.push_back(fb::Operator::Pack(builder_, &op));
}

Model Description::load(const std::vector<int32_t>& inputs,
                        const std::vector<int32_t>& outputs) && {
  const std::vector graphs = {
      fb::CreateGraphDirect(builder_, &tensors_, &inputs, &outputs, &operators_)};
  fb::FinishModelBuffer(builder_, fb::CreateModelDirect(builder_, kFormatVersion, &codes_, &graphs,
                                                        nullptr, &buffers_));
  return Model::load(std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize())));
}

std::optional<Program> resized_if_possible(const Program& program, std::span<const Shape> shapes) {
  std::map<std::string, Shape> by_name;
  for (size_t i = 0; i < shapes.size(); ++i) by_name[program.inputs()[i].name] = shapes[i];
  try {
    return program.resized(by_name);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace ferrule::compat
