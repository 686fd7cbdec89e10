#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/file.h"
#include "ferrule/tensor.h"
#include "formats/lowering/builder.h"
#include "formats/onnx/external_data.h"

namespace ferrule::onnx {

struct Weight {
  std::string_view name;
  /// Null if `unsupported_reason` is set.
  ConstantValue value;
  /// Why Ferrule cannot represent the weight, as in "has the type string, ..."; empty if it can.
  std::string unsupported_reason;
  /// Set for strings, and for the types of Contents::narrow_type.
  std::shared_ptr<const lowering::Contents> contents;
};

/// Reads the tensors of a file. Raw data stays in the file.
class Weights {
 public:
  /// What has to be copied or expanded counts against the limit of `builder`'s charge().
  Weights(std::shared_ptr<const FileBytes> file, ExternalData external, lowering::Builder& builder)
      : file_(std::move(file)), external_(std::move(external)), builder_(builder) {}

  const ExternalData& external_data() const noexcept { return external_; }

  /// From a TensorProto.
  Weight read(std::string_view encoded);
  /// From a SparseTensorProto.
  Weight read_sparse(std::string_view encoded);

 private:
  struct Message;
  struct Region;

  Region locate(const Message& message, size_t size);
  void load_strings(const Message& message, const Shape& shape, Weight& weight);
  ConstantValue load(const Message& message, const TensorInfo& info);

  std::shared_ptr<const FileBytes> file_;
  ExternalData external_;
  lowering::Builder& builder_;
};

}  // namespace ferrule::onnx
