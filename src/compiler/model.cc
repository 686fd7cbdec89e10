// The public Model class: loading, describing and compiling.
#include "ferrule/model.h"

#include <algorithm>

#include "base/fail.h"
#include "base/file.h"
#include "compiler/load.h"
#include "compiler/model_files.h"
#include "compiler/program_impl.h"
#include "formats/import.h"
#include "formats/state_use.h"
#include "graph/validate.h"

namespace ferrule {
namespace {

void check_overrides(const Graph& graph, const LoadOptions& options) {
  for (const std::string& name : options.overrides) {
    if (std::ranges::none_of(graph.inputs,
                             [&](TensorId id) { return graph.tensor(id).name == name; })) {
      fail(ErrorCode::invalid_argument, "the model has no input called {}", quote(name));
    }
  }
}

Model load_from(std::shared_ptr<const FileBytes> file, const LoadOptions& options,
                std::vector<UnsupportedOperator>* unsupported) {
  auto module = std::make_shared<Module>(import_model(std::move(file), options));
  if (unsupported != nullptr) {
    *unsupported = validate(*module);
  } else {
    refuse_unsupported(validate(*module));
  }
  check_overrides(module->graphs.front(), options);
  if (options.run_from_mapping) {
    module->weight_files.clear();
  } else {
    module->weight_files.push_back(module->file);
  }
  detach_constants(*module);
  check_files_unchanged(*module);
  return Model(std::move(module));
}

std::vector<TensorSpec> make_specs(const Graph& graph, const std::vector<TensorId>& ids) {
  std::vector<TensorSpec> specs;
  specs.reserve(ids.size());
  for (const TensorId id : ids) specs.push_back(make_spec(graph, id));
  return specs;
}

}  // namespace

Model load_model(const std::filesystem::path& path, std::vector<UnsupportedOperator>* unsupported,
                 const LoadOptions& options) {
  std::shared_ptr<const FileBytes> file = FileBytes::map(find_model_file(path));
  try {
    return load_from(std::move(file), options, unsupported);
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", quote(path.string()), error.what()), error.op(),
                error.tensor());
  }
}

Model load_model(std::span<const std::byte> bytes, std::vector<UnsupportedOperator>* unsupported,
                 const LoadOptions& options) {
  return load_from(FileBytes::copy(bytes), options, unsupported);
}

Model reload_model(const Model& model, const LoadOptions& options) {
  return load_from(model.module().file, options, nullptr);
}

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) {
  return load_model(path, nullptr, options);
}

Model Model::load(std::span<const std::byte> bytes, const LoadOptions& options) {
  return load_model(bytes, nullptr, options);
}

Program Model::compile(const CompileOptions& options) const {
  return Program(std::make_shared<const ProgramImpl>(*this, options));
}

std::vector<TensorSpec> Model::inputs() const {
  return make_specs(module_->graphs.front(), module_->graphs.front().inputs);
}

std::vector<TensorSpec> Model::outputs() const {
  return make_specs(module_->graphs.front(), module_->graphs.front().outputs);
}

std::vector<TensorSpec> Model::default_inputs() const {
  return make_specs(module_->graphs.front(), module_->default_inputs);
}

std::vector<std::string> Model::operators() const {
  std::vector<std::string> types;
  for (const SourceOperator& op : module_->graphs.front().operators) types.push_back(op.type);
  return types;
}

std::vector<std::string> Model::signatures() const {
  std::vector<std::string> names;
  for (const Signature& signature : module_->signatures) names.push_back(signature.name);
  return names;
}

std::map<std::string, std::string> Model::metadata() const { return module_->metadata; }

Provenance Model::provenance() const { return module_->provenance; }

bool Model::has_state() const { return carries_state(*module_); }

}  // namespace ferrule
