#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ferrule/custom_operator.h"
#include "ferrule/export.h"
#include "ferrule/scheduler.h"
#include "ferrule/shape.h"
#include "ferrule/tensor_info.h"
#include "ferrule/value_type.h"

namespace ferrule {

struct Module;
class ProgramImpl;

/// Describes a tensor of a model.
struct TensorSpec {
  int id = 0;  ///< Its number in the model file.
  std::string name;
  TensorInfo info;
  /// The dimensions, with -1 for each that the file leaves free.
  Index shape_signature;
  /// Its shape depends on the values of the inputs, and `info` holds only the file's guess.
  bool is_dynamic = false;
  /// Set for the inputs and outputs of an ONNX model, and for its values that are no plain tensors.
  std::shared_ptr<const ValueType> type;
};

struct LoadOptions {
  /// By the name that the file gives them. They take precedence over Ferrule's own.
  std::map<std::string, CustomOperator> custom_operators;
  /// Runs from a mapping of the model's files. Weights that are rarely read, such as the rows of an
  /// embedding table, then take no memory, and processes share them. The files must not be changed
  /// in place while the model or its programs live.
  bool run_from_mapping = false;
  /// The names of those of Model::default_inputs() that the caller will give. They follow the other
  /// inputs, in the file's order.
  std::vector<std::string> overrides;
};

/// What an ONNX file says of itself.
struct Provenance {
  std::string producer;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::optional<int64_t> version;
};

/// How a GPU stores float tensors. It adds up in float32 either way.
enum class Precision : uint8_t { fp32, fp16 };

/// Sends some operators to a backend of the caller's choice.
struct Assignment {
  /// A type as the file names it ("CONV_2D"), a number ("7") or a half-open range ("7:12").
  std::string operators;
  std::string backend;
};

struct CompileOptions {
  /// One of devices().backends, or the path of a library that implements ferrule/backend.h.
  std::string backend = "cpu";
  /// 0 uses the processors that affinity and quota allow, apart from little cores.
  int threads = 0;
  /// One of devices().isas; empty picks the best.
  std::string isa;
  /// Which of the model's signatures to run; empty for the main graph.
  std::string signature;
  /// Input shapes to use in place of the file's, by input name.
  std::map<std::string, Shape> shapes;
  /// False runs every operator as a step of its own, in memory of its own.
  bool optimize = true;
  /// False refuses the operators that `backend` lacks, which otherwise run on the next of `cpu` and
  /// `reference` that has them.
  bool fallback = true;
  /// Replaces the built-in thread pool; `threads` is then ignored.
  std::shared_ptr<Scheduler> scheduler;
  /// The most bytes that the computed constants of the program, or the tensors of one execution,
  /// may take; 0 for no limit.
  size_t max_memory = 0;
  /// The most iterations that a model's loops may take in one run, all together.
  int64_t max_iterations = 10'000'000;
  /// If two assignments name the same operator, the later one applies.
  std::vector<Assignment> assign;
  /// A GPU's position in devices().gpus, or a part of its name; empty prefers a real one.
  std::string device;
  Precision precision = Precision::fp32;
  /// Operators, named as in an Assignment, whose results stay float32 whatever `precision` is.
  std::vector<std::string> keep_fp32;
  /// The folder in which compiled GPU pipelines are kept between starts; empty keeps none.
  std::filesystem::path cache_dir;
  /// For random operators, which draw fresh numbers in each run. With a seed, a program's n-th run
  /// always draws the same ones.
  std::optional<uint64_t> seed;
  /// For the backends that come from a library.
  std::map<std::string, std::string> backend_options;
};

/// A model compiled for a backend. Immutable, cheap to copy, and safe to share between threads:
/// each of them runs it through an Execution of its own.
class FERRULE_API Program {
 public:
  const std::vector<TensorSpec>& inputs() const& noexcept;
  std::vector<TensorSpec> inputs() const&& { return inputs(); }
  const std::vector<TensorSpec>& outputs() const& noexcept;
  std::vector<TensorSpec> outputs() const&& { return outputs(); }
  /// How many operators the file gives the graph that this program runs.
  int operator_count() const noexcept;
  int threads() const noexcept;
  /// The instruction set in use, or the name of the GPU.
  std::string isa() const;
  /// The operators that the backend left to another.
  std::vector<int> fallback_ops() const;
  /// Bytes of constants that a run reads, as the backend stores them.
  size_t weight_bytes() const;
  /// Bytes that an execution needs for the tensors between inputs and outputs.
  size_t arena_bytes() const;

  /// The program for other shapes of some inputs, given by name. It shares the packed weights and
  /// the threads. Throws, naming the operator, when the model cannot take those shapes.
  Program resized(const std::map<std::string, Shape>& shapes) const;

  /// For Ferrule's own use.
  explicit Program(std::shared_ptr<const ProgramImpl> impl) : impl_(std::move(impl)) {}
  const ProgramImpl& impl() const noexcept { return *impl_; }

 private:
  std::shared_ptr<const ProgramImpl> impl_;
};

/// A validated graph with its weights. Immutable and cheap to copy.
class FERRULE_API Model {
 public:
  /// If the file is overwritten later, compiled programs go on working, and what would have to read
  /// it again throws `io`.
  /// Throws `unsupported`, listing them all, when it has operators that Ferrule cannot run.
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {});
  /// Loads from a copy of `bytes`, and throws as the overload above does.
  static Model load(std::span<const std::byte> bytes, const LoadOptions& options = {});

  Program compile(const CompileOptions& options = {}) const;

  std::vector<TensorSpec> inputs() const;
  std::vector<TensorSpec> outputs() const;
  /// The inputs for which an ONNX file has a value. They are weights, unless LoadOptions::overrides
  /// names them.
  std::vector<TensorSpec> default_inputs() const;
  /// The type of each operator of the main graph, as the file names it.
  std::vector<std::string> operators() const;
  std::vector<std::string> signatures() const;
  /// The texts that the file stores by key, which are ONNX's `metadata_props`.
  std::map<std::string, std::string> metadata() const;
  Provenance provenance() const;
  /// Whether a run leaves values, such as the state of an LSTM, that the next run reads.
  bool has_state() const;

  /// For Ferrule's own use.
  explicit Model(std::shared_ptr<const Module> module) : module_(std::move(module)) {}
  const Module& module() const noexcept { return *module_; }

 private:
  std::shared_ptr<const Module> module_;
};

struct Gpu {
  std::string name;
  /// "discrete", "integrated", "virtual", "software" or "other". A software one is an emulation on
  /// the processor.
  std::string kind;
  /// The Vulkan version that it supports, such as "1.3".
  std::string api_version;
  /// Whether it can store tensors as Precision::fp16.
  bool fp16 = false;
  /// Whether the processor can reach its memory directly.
  bool unified_memory = false;
  size_t memory_bytes = 0;
};

/// What this build can use on this machine.
struct Devices {
  std::vector<std::string> backends;
  /// Instruction sets, from the plainest to the best.
  std::vector<std::string> isas;
  std::vector<Gpu> gpus;
};

FERRULE_API Devices devices();

}  // namespace ferrule
