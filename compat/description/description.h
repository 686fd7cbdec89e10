// Another runtime's graph, written out as a .tflite file in memory. The importer then checks and
// lowers it as it does any file, so that no operator's meaning is written a second time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/model.h"
#include "formats/tflite/schema_generated.h"

namespace ferrule::compat {

namespace fb = tflite::fb;

/// Stands for an input that is left out.
inline constexpr int32_t kNoTensor = -1;

/// The file's numbers for some element types.
enum FileType : int8_t {
  kFloat32 = 0,
  kFloat16 = 1,
  kInt32 = 2,
  kUint8 = 3,
  kBool = 6,
  kInt16 = 7,
  kInt8 = 9,
  kUint32 = 15,
  kUint16 = 16
};

/// The code of a builtin operator such as "CONV_2D".
fb::OperatorCodeT builtin(std::string_view name);

template <typename Options>
fb::OptionsUnion as_options(Options options) {
  fb::OptionsUnion result;
  result.Set(std::move(options));
  return result;
}

class Description {
 public:
  Description();

  /// With `values`, which are copied, the tensor is a constant. The importer infers the shapes of
  /// results.
  int32_t add_tensor(fb::TensorT tensor, std::span<const std::byte> values = {});
  void add_operator(const fb::OperatorCodeT& code, fb::OperatorT op);

  /// Throws as Model::load() does.
  Model load(const std::vector<int32_t>& inputs, const std::vector<int32_t>& outputs) &&;

 private:
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<flatbuffers::Offset<fb::Buffer>> buffers_;
  std::vector<flatbuffers::Offset<fb::Tensor>> tensors_;
  std::vector<flatbuffers::Offset<fb::OperatorCode>> codes_;
  std::vector<flatbuffers::Offset<fb::Operator>> operators_;
};

/// `program` for other shapes of its inputs, with the same packed weights. Nothing if the graph
/// must be described anew, because its description has shapes built in that the other runtime does
/// not fix.
std::optional<Program> resized_if_possible(const Program& program, std::span<const Shape> shapes);

}  // namespace ferrule::compat
