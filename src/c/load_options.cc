// Load options, and the custom operators that they bring.
#include "c/load_options.h"

#include <utility>
#include <vector>

#include "c/boundary.h"
#include "tensor/c_tensor.h"

using namespace ferrule;
using namespace ferrule::c;

struct ferrule_custom_results {
  /// False while only the shapes are asked for.
  bool has_values = true;
  std::vector<Shape> shapes;
  std::vector<Tensor> tensors;
};

namespace {

/// One of the application's functions.
struct CustomCallback {
  std::string name;
  ferrule_custom_function function;
  void* user_data;

  ferrule_custom_results call(const std::vector<ferrule_tensor>& inputs,
                              std::span<const std::byte> options, bool has_values) const {
    std::vector<const ferrule_tensor*> pointers;
    pointers.reserve(inputs.size());
    for (const ferrule_tensor& input : inputs) pointers.push_back(&input);
    ferrule_custom_results results{has_values};
    const ferrule_custom_call arguments{user_data, pointers.size(), pointers.data(), options.data(),
                                        options.size()};
    if (const char* message = function(&arguments, &results))
      fail(ErrorCode::invalid_input, "the custom operator {} failed: {}", quote(name),
           printable(message));
    return results;
  }

  std::vector<Tensor> operator()(std::span<const Tensor> inputs,
                                 std::span<const std::byte> options) const {
    std::vector<ferrule_tensor> described;
    for (const Tensor& input : inputs)
      described.push_back(to_c_tensor("", input.info(), input.bytes().data()));
    return call(described, options, /*has_values=*/true).tensors;
  }

  std::vector<Shape> operator()(std::span<const TensorInfo> inputs,
                                std::span<const std::byte> options) const {
    std::vector<ferrule_tensor> described;
    for (const TensorInfo& input : inputs) described.push_back(to_c_tensor("", input, nullptr));
    return call(described, options, /*has_values=*/false).shapes;
  }
};

}  // namespace

ferrule_status ferrule_load_options_create(ferrule_load_options** options) {
  return produce(options, [] { return new ferrule_load_options; });
}

void ferrule_load_options_free(ferrule_load_options* options) { delete options; }

ferrule_status ferrule_load_options_set_run_from_mapping(ferrule_load_options* options,
                                                         bool run_from_mapping) {
  return guarded([&] { required(options, "options")->run_from_mapping = run_from_mapping; });
}

ferrule_status ferrule_load_options_add_custom_operator(ferrule_load_options* options,
                                                        const char* name,
                                                        ferrule_custom_function compute,
                                                        ferrule_custom_function output_shapes,
                                                        void* user_data) {
  return guarded([&] {
    CustomOperator code{
        CustomCallback{required(name, "name"), required(compute, "compute"), user_data}};
    if (output_shapes != nullptr)
      code.output_shapes = CustomCallback{name, output_shapes, user_data};
    required(options, "options")->custom_operators[name] = std::move(code);
  });
}

ferrule_status ferrule_custom_results_add(ferrule_custom_results* results, ferrule_dtype dtype,
                                          const int64_t* shape, int rank, void** data) {
  return produce(data, [&]() -> void* {
    const Shape& added = required(results, "results")->shapes.emplace_back(shape_at(shape, rank));
    if (!results->has_values) return nullptr;
    return results->tensors.emplace_back(from_c_dtype(dtype), added).mutable_bytes().data();
  });
}
