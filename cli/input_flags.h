// The INPUT arguments, and the options that say how to read them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "command.h"
#include "data/input.h"
#include "ferrule/model.h"
#include "ferrule/tensor.h"
#include "text.h"

namespace ferrule::cli {

/// The kinds of INPUT, for a command's help.
extern const char* const kInputHelp;

/// What becomes of an input of the model that no argument gives.
enum class Missing : uint8_t {
  refuse,
  random,
  empty,  ///< For sources(), which then gives an empty string.
};

struct InputFlags {
  std::vector<std::string> arguments;
  processing::InputOptions reading{.warn = print_warning};
  std::optional<uint64_t> seed;

  /// INPUT..., --seed and the conversions. Add them after MODEL.
  void add_to(std::vector<Option>& options);
  /// --real-values and the options for images and recordings.
  void add_conversions_to(std::vector<Option>& options);

  /// The file or generator for each of `inputs`, in their order.
  std::vector<std::string> sources(std::span<const TensorSpec> inputs, Missing missing) const;
  /// `options`, with the seed, and the shapes that the arguments have on the axes that the file
  /// leaves free. It warns of those that remain placeholders.
  CompileOptions with_shapes(const Model& model, CompileOptions options) const;
  /// The flags of each run. Several photos or recordings for a model of one input are a run each.
  std::vector<InputFlags> samples(size_t input_count) const;
  /// A tensor for each of `inputs`, with exactly its type and shape. Together they must fit in
  /// `max_memory`, unless that is 0.
  std::vector<Tensor> load(std::span<const TensorSpec> inputs, Missing missing,
                           const processing::Metadata& metadata, size_t max_memory) const;
};

}  // namespace ferrule::cli
