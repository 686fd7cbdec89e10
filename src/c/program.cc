// Models, compile options and programs.
#include "c/program.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "c/boundary.h"
#include "c/load_options.h"
#include "compiler/precision.h"
#include "tensor/c_tensor.h"

using namespace ferrule;
using namespace ferrule::c;

struct ferrule_model {
  Model model;
  std::vector<std::string> signatures = model.signatures();
  std::map<std::string, std::string> metadata = model.metadata();
  std::vector<const char*> metadata_keys = keys_of(metadata);
  bool has_state = model.has_state();

  static std::vector<const char*> keys_of(const std::map<std::string, std::string>& texts) {
    std::vector<const char*> keys;
    keys.reserve(texts.size());
    for (const auto& [key, value] : texts) keys.push_back(key.c_str());
    return keys;
  }
};

struct ferrule_compile_options : CompileOptions {};

namespace {

std::vector<ferrule_tensor> describe_all(const std::vector<TensorSpec>& specs) {
  std::vector<ferrule_tensor> tensors;
  tensors.reserve(specs.size());
  for (const TensorSpec& spec : specs) tensors.push_back(describe(spec, spec.info, nullptr));
  return tensors;
}

void set_shape(std::map<std::string, Shape>& shapes, const ferrule_input_shape& given) {
  const Shape shape = shape_at(given.shape, given.rank);
  shapes[required(given.input, "input")] = shape;
}

int index_named(const std::vector<TensorSpec>& specs, const char* name, std::string_view kind) {
  const std::string_view wanted = required(name, "name");
  const auto found = std::ranges::find(specs, wanted, &TensorSpec::name);
  if (found == specs.end()) {
    fail(ErrorCode::invalid_argument, "the model has no {} called {}; it has {}", kind,
         quote(wanted), list_names(specs));
  }
  return static_cast<int>(found - specs.begin());
}

}  // namespace

ferrule_tensor c::describe(const TensorSpec& spec, const TensorInfo& info,
                           const void* data) noexcept {
  ferrule_tensor tensor = to_c_tensor(spec.name.c_str(), info, data);
  // At run time a dynamic tensor can have another rank than the file declares.
  if (spec.shape_signature.rank() == info.shape.rank())
    tensor.shape_signature = spec.shape_signature.begin();
  tensor.is_dynamic = spec.is_dynamic;
  return tensor;
}

ferrule_status ferrule_model_load(const char* path, ferrule_model** model) {
  return produce(model, [&] { return new ferrule_model{Model::load(required(path, "path"))}; });
}

ferrule_status ferrule_model_map(const char* path, ferrule_model** model) {
  return produce(model, [&] {
    return new ferrule_model{Model::load(required(path, "path"), {.run_from_mapping = true})};
  });
}

ferrule_status ferrule_model_load_bytes(const void* bytes, size_t size, ferrule_model** model) {
  return produce(model,
                 [&] { return new ferrule_model{Model::load(bytes_at(bytes, size, "bytes"))}; });
}

ferrule_status ferrule_model_load_with_options(const char* path,
                                               const ferrule_load_options* options,
                                               ferrule_model** model) {
  return produce(model, [&] {
    return new ferrule_model{Model::load(required(path, "path"), *required(options, "options"))};
  });
}

ferrule_status ferrule_model_load_bytes_with_options(const void* bytes, size_t size,
                                                     const ferrule_load_options* options,
                                                     ferrule_model** model) {
  return produce(model, [&] {
    return new ferrule_model{
        Model::load(bytes_at(bytes, size, "bytes"), *required(options, "options"))};
  });
}

void ferrule_model_free(ferrule_model* model) { delete model; }

int ferrule_model_signature_count(const ferrule_model* model) {
  return model == nullptr ? 0 : static_cast<int>(model->signatures.size());
}

ferrule_status ferrule_model_signature(const ferrule_model* model, int index, const char** name) {
  return produce(name, [&] {
    return item_at(required(model, "model")->signatures, index, "signature").c_str();
  });
}

bool ferrule_model_has_state(const ferrule_model* model) {
  return model != nullptr && model->has_state;
}

int ferrule_model_metadata_count(const ferrule_model* model) {
  return model == nullptr ? 0 : static_cast<int>(model->metadata.size());
}

ferrule_status ferrule_model_metadata_key(const ferrule_model* model, int index, const char** key) {
  return produce(
      key, [&] { return item_at(required(model, "model")->metadata_keys, index, "metadata key"); });
}

ferrule_status ferrule_model_metadata_value(const ferrule_model* model, const char* key,
                                            const char** value) {
  return produce(value, [&] {
    const auto found = required(model, "model")->metadata.find(required(key, "key"));
    if (found == model->metadata.end()) {
      ferrule::fail(ErrorCode::invalid_argument, "the model's metadata has no key {}",
                    ferrule::quote(key));
    }
    return found->second.c_str();
  });
}

ferrule_status ferrule_compile_options_create(ferrule_compile_options** options) {
  return produce(options, [] { return new ferrule_compile_options; });
}

void ferrule_compile_options_free(ferrule_compile_options* options) { delete options; }

ferrule_status ferrule_compile_options_set_backend(ferrule_compile_options* options,
                                                   const char* backend) {
  return guarded([&] { required(options, "options")->backend = required(backend, "backend"); });
}

ferrule_status ferrule_compile_options_set_backend_option(ferrule_compile_options* options,
                                                          const char* key, const char* value) {
  return guarded([&] {
    required(options, "options")
        ->backend_options.insert_or_assign(required(key, "key"), required(value, "value"));
  });
}

ferrule_status ferrule_compile_options_set_threads(ferrule_compile_options* options, int threads) {
  return guarded([&] { required(options, "options")->threads = threads; });
}

ferrule_status ferrule_compile_options_set_isa(ferrule_compile_options* options, const char* isa) {
  return guarded([&] { required(options, "options")->isa = required(isa, "isa"); });
}

ferrule_status ferrule_compile_options_set_signature(ferrule_compile_options* options,
                                                     const char* signature) {
  return guarded(
      [&] { required(options, "options")->signature = required(signature, "signature"); });
}

ferrule_status ferrule_compile_options_set_shape(ferrule_compile_options* options,
                                                 const char* input, const int64_t* shape,
                                                 int rank) {
  return guarded([&] { set_shape(required(options, "options")->shapes, {input, shape, rank}); });
}

ferrule_status ferrule_compile_options_set_optimize(ferrule_compile_options* options,
                                                    bool optimize) {
  return guarded([&] { required(options, "options")->optimize = optimize; });
}

ferrule_status ferrule_compile_options_set_fallback(ferrule_compile_options* options,
                                                    bool fallback) {
  return guarded([&] { required(options, "options")->fallback = fallback; });
}

ferrule_status ferrule_compile_options_set_max_memory(ferrule_compile_options* options,
                                                      size_t bytes) {
  return guarded([&] { required(options, "options")->max_memory = bytes; });
}

ferrule_status ferrule_compile_options_set_max_iterations(ferrule_compile_options* options,
                                                          int64_t iterations) {
  return guarded([&] { required(options, "options")->max_iterations = iterations; });
}

ferrule_status ferrule_compile_options_set_seed(ferrule_compile_options* options, uint64_t seed) {
  return guarded([&] { required(options, "options")->seed = seed; });
}

ferrule_status ferrule_compile_options_assign(ferrule_compile_options* options,
                                              const char* operators, const char* backend) {
  return guarded([&] {
    required(options, "options")
        ->assign.push_back({required(operators, "operators"), required(backend, "backend")});
  });
}

ferrule_status ferrule_compile_options_set_device(ferrule_compile_options* options,
                                                  const char* device) {
  return guarded([&] { required(options, "options")->device = required(device, "device"); });
}

ferrule_status ferrule_compile_options_set_precision(ferrule_compile_options* options,
                                                     const char* precision) {
  return guarded([&] {
    required(options, "options")->precision = parse_precision(required(precision, "precision"));
  });
}

ferrule_status ferrule_compile_options_keep_fp32(ferrule_compile_options* options,
                                                 const char* operators) {
  return guarded([&] {
    required(options, "options")->keep_fp32.emplace_back(required(operators, "operators"));
  });
}

ferrule_status ferrule_compile_options_set_cache_dir(ferrule_compile_options* options,
                                                     const char* folder) {
  return guarded([&] { required(options, "options")->cache_dir = required(folder, "folder"); });
}

ferrule_program::ferrule_program(Program compiled)
    : program(std::move(compiled)),
      inputs(describe_all(program.inputs())),
      outputs(describe_all(program.outputs())),
      arena_bytes(program.arena_bytes()),
      fallback_ops(program.fallback_ops()) {}

ferrule_status ferrule_model_compile(const ferrule_model* model,
                                     const ferrule_compile_options* options,
                                     ferrule_program** program) {
  return produce(program, [&] {
    const Model& source = required(model, "model")->model;
    return new ferrule_program(options == nullptr ? source.compile() : source.compile(*options));
  });
}

void ferrule_program_free(ferrule_program* program) { delete program; }

int ferrule_program_input_count(const ferrule_program* program) {
  return program == nullptr ? 0 : static_cast<int>(program->inputs.size());
}

int ferrule_program_output_count(const ferrule_program* program) {
  return program == nullptr ? 0 : static_cast<int>(program->outputs.size());
}

int ferrule_program_operator_count(const ferrule_program* program) {
  return program == nullptr ? 0 : program->program.operator_count();
}

size_t ferrule_program_arena_bytes(const ferrule_program* program) {
  return program == nullptr ? 0 : program->arena_bytes;
}

bool ferrule_program_falls_back(const ferrule_program* program, int op) {
  return program != nullptr && std::ranges::binary_search(program->fallback_ops, op);
}

ferrule_status ferrule_program_input(const ferrule_program* program, int index,
                                     const ferrule_tensor** input) {
  return produce(input,
                 [&] { return &item_at(required(program, "program")->inputs, index, "input"); });
}

ferrule_status ferrule_program_output(const ferrule_program* program, int index,
                                      const ferrule_tensor** output) {
  return produce(output,
                 [&] { return &item_at(required(program, "program")->outputs, index, "output"); });
}

ferrule_status ferrule_program_find_input(const ferrule_program* program, const char* name,
                                          int* index) {
  return guarded([&] {
    *required(index, "index") =
        index_named(required(program, "program")->program.inputs(), name, "input");
  });
}

ferrule_status ferrule_program_find_output(const ferrule_program* program, const char* name,
                                           int* index) {
  return guarded([&] {
    *required(index, "index") =
        index_named(required(program, "program")->program.outputs(), name, "output");
  });
}

ferrule_status ferrule_program_resize(const ferrule_program* program,
                                      const ferrule_input_shape* shapes, size_t count,
                                      ferrule_program** resized) {
  return produce(resized, [&] {
    std::map<std::string, Shape> by_name;
    for (const auto& shape : array_at(shapes, count, "shapes")) set_shape(by_name, shape);
    return new ferrule_program(required(program, "program")->program.resized(by_name));
  });
}
