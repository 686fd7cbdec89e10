// The C interface against the C++ one. tests/python/install compiles it as C.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "base/file.h"
#include "ferrule/execution.h"
#include "ferrule/ferrule.h"

namespace ferrule {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* kModel = FERRULE_SOURCE_DIR "/examples/fashion_mnist/resnet_int8.tflite";
constexpr size_t kPixels = 28 * 28;
constexpr size_t kClasses = 10;

using Values = std::vector<int8_t>;

#define EXPECT_OK(call) EXPECT_EQ(call, FERRULE_OK) << ferrule_last_error()
#define EXPECT_FAILS(call, status, words) \
  EXPECT_EQ(call, status);                \
  EXPECT_THAT(ferrule_last_error(), HasSubstr(words))

Values values_of(const ferrule_tensor* tensor) {
  const auto* first = static_cast<const int8_t*>(tensor->data);
  return {first, first + tensor->byte_size};
}

std::vector<int64_t> shape_of(const ferrule_tensor* tensor) {
  return {tensor->shape, tensor->shape + tensor->rank};
}

Values picture(size_t step) {
  Values pixels(kPixels);
  for (size_t i = 0; i < kPixels; ++i) pixels[i] = static_cast<int8_t>(i * step);
  return pixels;
}

/// What the reference backend, through the C++ interface, makes of `pixels` at `op`.
Values reference(const Values& pixels, int op = 14) {
  Execution execution(Model::load(kModel).compile({.backend = "reference"}), {.keep = {op}});
  execution.set_input(0, Tensor::from_values({1, 28, 28, 1}, std::span(pixels)));
  execution.run();
  const Tensor result = execution.fetch(op);
  return {result.values<int8_t>().begin(), result.values<int8_t>().end()};
}

class CApi : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(ferrule_model_load(kModel, &model), FERRULE_OK);
    ASSERT_EQ(ferrule_compile_options_create(&options), FERRULE_OK);
    start();
  }

  // Each handle is freed before those that were made from it.
  void TearDown() override {
    ferrule_compile_options_free(options);
    ferrule_model_free(model);
    ferrule_program_free(program);
    ferrule_execution_free(execution);
  }

  ferrule_status compile() {
    ferrule_program_free(program);
    return ferrule_model_compile(model, options, &program);
  }

  void start(const ferrule_execution_options* execution_options = nullptr) {
    EXPECT_OK(compile());
    ferrule_execution_free(execution);
    EXPECT_OK(ferrule_execution_create(program, execution_options, &execution));
  }

  void set_input(const Values& values) {
    EXPECT_OK(ferrule_execution_set_input(execution, 0, values.data(), values.size()));
  }

  Values output() {
    const ferrule_tensor* tensor = nullptr;
    EXPECT_OK(ferrule_execution_output(execution, 0, &tensor));
    return tensor == nullptr ? Values() : values_of(tensor);
  }

  Values run(const Values& values) {
    set_input(values);
    EXPECT_OK(ferrule_execution_run(execution));
    return output();
  }

  const char* input_name() {
    const ferrule_tensor* input = nullptr;
    EXPECT_OK(ferrule_program_input(program, 0, &input));
    return input->name;
  }

  ferrule_model* model = nullptr;
  ferrule_compile_options* options = nullptr;
  ferrule_program* program = nullptr;
  ferrule_execution* execution = nullptr;
  const Values pixels = picture(1);
};

TEST_F(CApi, DescribesTheProgram) {
  EXPECT_EQ(ferrule_program_input_count(program), 1);
  EXPECT_EQ(ferrule_program_output_count(program), 1);
  EXPECT_EQ(ferrule_program_operator_count(program), 15);
  EXPECT_EQ(ferrule_program_arena_bytes(program), Model::load(kModel).compile().arena_bytes());

  const ferrule_tensor* scores = nullptr;
  ASSERT_EQ(ferrule_program_output(program, 0, &scores), FERRULE_OK);
  EXPECT_EQ(scores->dtype, FERRULE_INT8);
  EXPECT_THAT(shape_of(scores), ElementsAre(1, kClasses));
  EXPECT_EQ(scores->shape_signature[1], kClasses);
  EXPECT_FALSE(scores->is_dynamic);
  EXPECT_EQ(scores->byte_size, kClasses);
  EXPECT_EQ(scores->data, nullptr);
  // The format fixes these for an int8 softmax.
  ASSERT_EQ(scores->scale_count, 1);
  EXPECT_EQ(scores->scales[0], 1.0F / 256);
  EXPECT_EQ(scores->zero_points[0], -128);

  int input = -1;
  int output = -1;
  EXPECT_OK(ferrule_program_find_input(program, input_name(), &input));
  EXPECT_OK(ferrule_program_find_output(program, scores->name, &output));
  EXPECT_EQ(input, 0);
  EXPECT_EQ(output, 0);
  EXPECT_FAILS(ferrule_program_find_input(program, scores->name, &input), FERRULE_INVALID_ARGUMENT,
               input_name());
}

TEST_F(CApi, ListsTheSignatures) {
  const std::vector<std::string> expected = Model::load(kModel).signatures();
  const int count = ferrule_model_signature_count(model);
  std::vector<std::string> names;
  const char* name = nullptr;
  for (int i = 0; ferrule_model_signature(model, i, &name) == FERRULE_OK; ++i) {
    names.emplace_back(name);
  }
  EXPECT_EQ(names, expected);
  EXPECT_EQ(count, expected.size());
  EXPECT_THAT(ferrule_last_error(), HasSubstr("there is no signature"));
}

TEST_F(CApi, AnExecutionOutlivesTheBytesTheModelAndTheProgram) {
  ferrule_model_free(model);
  {
    const auto file = FileBytes::map(kModel);
    EXPECT_OK(ferrule_model_load_bytes(file->bytes().data(), file->bytes().size(), &model));
  }
  start();
  ferrule_model_free(std::exchange(model, nullptr));
  ferrule_program_free(std::exchange(program, nullptr));
  EXPECT_EQ(run(pixels), reference(pixels));
}

TEST_F(CApi, BoundMemoryIsReadAndWrittenByEachRun) {
  Values input(kPixels);
  Values scores(kClasses);
  EXPECT_OK(ferrule_execution_bind_input(execution, 0, input.data(), input.size()));
  EXPECT_OK(ferrule_execution_bind_output(execution, 0, scores.data(), scores.size()));
  ASSERT_NE(reference(picture(1)), reference(picture(9)));
  for (const size_t step : {1, 9}) {
    std::ranges::copy(picture(step), input.begin());
    EXPECT_OK(ferrule_execution_run(execution));
    EXPECT_EQ(scores, reference(input));
  }

  ferrule_execution_unbind(execution);
  EXPECT_FAILS(ferrule_execution_run(execution), FERRULE_INVALID_INPUT, "has not been set");
  EXPECT_EQ(run(pixels), reference(pixels));
  EXPECT_EQ(scores, reference(input));
}

TEST_F(CApi, StopsFetchesFeedsAndResumes) {
  set_input(pixels);
  EXPECT_OK(ferrule_execution_run_to(execution, 14));
  EXPECT_EQ(ferrule_execution_position(execution), 14);
  ferrule_tensor* logits = nullptr;
  ASSERT_EQ(ferrule_execution_fetch(execution, "13", &logits), FERRULE_OK);

  const Values other = reference(picture(9), 13);
  EXPECT_OK(ferrule_execution_feed(execution, logits->name, other.data(), other.size()));
  EXPECT_OK(ferrule_execution_run_range(execution, 14, 15));
  EXPECT_EQ(output(), reference(picture(9)));
  EXPECT_EQ(values_of(logits), reference(pixels, 13));
  ferrule_tensor_free(logits);
}

TEST_F(CApi, KeepsTheTensorsThatItIsAskedTo) {
  const auto fetch = [&](const char* name) {
    ferrule_tensor* tensor = nullptr;
    if (ferrule_execution_fetch(execution, name, &tensor) != FERRULE_OK) return Values();
    Values values = values_of(tensor);
    ferrule_tensor_free(tensor);
    return values;
  };
  ferrule_execution_options* keeping = nullptr;
  EXPECT_OK(ferrule_execution_options_create(&keeping));
  EXPECT_OK(ferrule_execution_options_keep(keeping, "1"));
  start(keeping);
  run(pixels);
  EXPECT_EQ(fetch("1"), reference(pixels, 1));
  EXPECT_EQ(fetch("2"), Values());

  EXPECT_OK(ferrule_execution_options_keep_all(keeping));
  start(keeping);
  run(pixels);
  EXPECT_EQ(fetch("2"), reference(pixels, 2));
  ferrule_execution_options_free(keeping);
}

TEST_F(CApi, ACancelStopsOneRun) {
  set_input(pixels);
  ferrule_execution_cancel(execution);
  EXPECT_EQ(ferrule_execution_run(execution), FERRULE_CANCELLED);
  EXPECT_EQ(run(pixels), reference(pixels));
}

TEST_F(CApi, TakesOtherShapesWhenCompilingAndAfterwards) {
  const auto join = [](Values first, const Values& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  };
  const Values batch = join(pixels, picture(9));
  const Values expected = join(reference(pixels), reference(picture(9)));
  const std::array<int64_t, 4> shape = {2, 28, 28, 1};

  const ferrule_input_shape wanted = {input_name(), shape.data(), 4};
  ferrule_program* resized = nullptr;
  EXPECT_OK(ferrule_program_resize(program, &wanted, 1, &resized));
  ferrule_execution_free(execution);
  EXPECT_OK(ferrule_execution_create(resized, nullptr, &execution));
  ferrule_program_free(resized);
  EXPECT_EQ(run(batch), expected);

  EXPECT_OK(ferrule_compile_options_set_shape(options, input_name(), shape.data(), 4));
  start();
  EXPECT_EQ(run(batch), expected);
}

/// An ONNX file of y = Neg(x), for an int8 list of any length.
std::string negation_file() {
  const auto field = [](int number, const std::string& body) {
    return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(body.size())} + body;
  };
  const std::string list = field(2, field(1, "\x08\x03" + field(2, field(1, field(2, "n")))));
  const std::string node = field(1, "x") + field(2, "y") + field(4, "Neg");
  const std::string graph =
      field(1, node) + field(11, field(1, "x") + list) + field(12, field(1, "y") + list);
  return "\x08\x08" + field(7, graph) + field(8, "\x10\x11");
}

TEST_F(CApi, OneExecutionTakesAnyLengthAndGivesItsMemoryBack) {
  const std::string file = negation_file();
  ferrule_model_free(model);
  ASSERT_EQ(ferrule_model_load_bytes(file.data(), file.size(), &model), FERRULE_OK)
      << ferrule_last_error();
  start();
  for (const int64_t length : {3, 1, 500, 0, 2}) {
    const Values values(static_cast<size_t>(length), 7);
    EXPECT_OK(ferrule_execution_set_input_with_shape(execution, 0, &length, 1, values.data(),
                                                     values.size()));
    EXPECT_OK(ferrule_execution_feed(execution, "x", values.data(), values.size()));
    EXPECT_OK(ferrule_execution_run(execution));
    EXPECT_OK(ferrule_execution_release_memory(execution));
    EXPECT_EQ(output(), Values(values.size(), -7));
    EXPECT_FAILS(ferrule_execution_set_input_with_shape(execution, 0, &length, 1, pixels.data(), 5),
                 FERRULE_INVALID_INPUT, "was given 5");
  }
  EXPECT_EQ(run({4}), Values{-4});
}

TEST_F(CApi, ARefusedShapeNamesTheOperator) {
  const std::array<int64_t, 4> shape = {1, 28, 28, 0};
  const ferrule_input_shape wanted = {input_name(), shape.data(), 4};
  ferrule_program* resized = program;
  EXPECT_NE(ferrule_program_resize(program, &wanted, 1, &resized), FERRULE_OK);
  EXPECT_EQ(resized, nullptr);
  EXPECT_EQ(ferrule_last_error_op(), 0) << ferrule_last_error();

  EXPECT_FAILS(ferrule_compile_options_set_shape(options, "x", shape.data(), -1),
               FERRULE_INVALID_ARGUMENT, "-1 axes");
  EXPECT_EQ(ferrule_last_error_op(), -1);
}

TEST_F(CApi, OptionsReachTheCompiler) {
  const size_t optimized = ferrule_program_arena_bytes(program);
  EXPECT_OK(ferrule_compile_options_set_optimize(options, false));
  EXPECT_OK(compile());
  EXPECT_GT(ferrule_program_arena_bytes(program), optimized);

  EXPECT_OK(ferrule_compile_options_set_backend(options, "abacus"));
  EXPECT_FAILS(compile(), FERRULE_INVALID_ARGUMENT, "abacus");
  EXPECT_OK(ferrule_compile_options_set_backend(options, "cpu"));
  EXPECT_OK(ferrule_compile_options_set_isa(options, "mmx"));
  EXPECT_FAILS(compile(), FERRULE_INVALID_ARGUMENT, "mmx");
  EXPECT_OK(ferrule_compile_options_set_isa(options, "scalar"));
  EXPECT_OK(ferrule_compile_options_set_signature(options, "autograph"));
  EXPECT_FAILS(compile(), FERRULE_INVALID_ARGUMENT, "autograph");
  EXPECT_OK(ferrule_compile_options_set_signature(options, ""));
  EXPECT_OK(ferrule_compile_options_set_threads(options, -3));
  EXPECT_FAILS(compile(), FERRULE_INVALID_ARGUMENT, "-3");
  EXPECT_OK(ferrule_compile_options_set_threads(options, 2));
  EXPECT_OK(ferrule_compile_options_set_max_memory(options, 2 * kPixels));
  EXPECT_FAILS(compile(), FERRULE_OVER_LIMIT, "limit on memory");
}

TEST_F(CApi, RefusesBadFilesSizesAndIndices) {
  ferrule_model* other = model;
  EXPECT_FAILS(ferrule_model_load("no such.tflite", &other), FERRULE_IO_ERROR, "no such.tflite");
  EXPECT_EQ(other, nullptr);
  EXPECT_EQ(ferrule_model_load_bytes(pixels.data(), pixels.size(), &other), FERRULE_INVALID_MODEL);
  EXPECT_EQ(ferrule_model_load_bytes(nullptr, 0, &other), FERRULE_INVALID_MODEL);

  EXPECT_FAILS(ferrule_execution_set_input(execution, 0, pixels.data(), 783), FERRULE_INVALID_INPUT,
               "takes 784 bytes, and was given 783");
  EXPECT_NE(ferrule_execution_bind_input(execution, 0, pixels.data(), 783), FERRULE_OK);
  const ferrule_tensor* tensor = nullptr;
  EXPECT_FAILS(ferrule_execution_output(execution, 0, &tensor), FERRULE_INVALID_ARGUMENT,
               "has not run");
  for (const int index : {-1, 1}) {
    EXPECT_FAILS(ferrule_execution_set_input(execution, index, pixels.data(), kPixels),
                 FERRULE_INVALID_ARGUMENT, "there is no input");
    EXPECT_FAILS(ferrule_execution_output(execution, index, &tensor), FERRULE_INVALID_ARGUMENT,
                 "there is no output");
    EXPECT_EQ(ferrule_program_input(program, index, &tensor), FERRULE_INVALID_ARGUMENT);
  }
}

TEST_F(CApi, RefusesNullPointers) {
  ferrule_model* other = nullptr;
  ferrule_tensor* copy = nullptr;
  for (const ferrule_status status : {
           ferrule_model_load(nullptr, &other),
           ferrule_model_load(kModel, nullptr),
           ferrule_model_load_bytes(nullptr, 8, &other),
           ferrule_compile_options_set_backend(options, nullptr),
           ferrule_compile_options_set_threads(nullptr, 1),
           ferrule_compile_options_set_shape(options, "x", nullptr, 2),
           ferrule_program_find_input(program, input_name(), nullptr),
           ferrule_execution_set_input(execution, 0, nullptr, kPixels),
           ferrule_execution_bind_output(execution, 0, nullptr, kClasses),
           ferrule_execution_run(nullptr),
           ferrule_execution_fetch(execution, nullptr, &copy),
           ferrule_execution_share_variables(execution, nullptr),
       }) {
    EXPECT_EQ(status, FERRULE_INVALID_ARGUMENT);
  }
  EXPECT_STREQ(ferrule_last_error(), "`other` must not be NULL");
  EXPECT_EQ(ferrule_program_input_count(nullptr), 0);
  ferrule_execution_cancel(nullptr);
  ferrule_tensor_free(nullptr);
}

TEST_F(CApi, EachThreadHasItsOwnLastErrorWhichASuccessLeaves) {
  EXPECT_EQ(ferrule_execution_run(nullptr), FERRULE_INVALID_ARGUMENT);
  const char* message = ferrule_last_error();
  std::thread([&] {
    EXPECT_STREQ(ferrule_last_error(), "");
    EXPECT_FAILS(ferrule_execution_run(execution), FERRULE_INVALID_INPUT, "has not been set");
  }).join();
  set_input(pixels);
  EXPECT_EQ(ferrule_last_error(), message);
  EXPECT_STREQ(message, "`execution` must not be NULL");
}

TEST_F(CApi, AssignsOperatorsAndListsGpus) {
  EXPECT_OK(ferrule_compile_options_assign(options, "2:4", "reference"));
  EXPECT_OK(compile());
  for (int op = 0; op < 6; ++op) EXPECT_EQ(ferrule_program_falls_back(program, op), op / 2 == 1);
  EXPECT_FAILS(ferrule_compile_options_set_precision(options, "fp8"), FERRULE_INVALID_ARGUMENT,
               "fp16");
  EXPECT_OK(ferrule_compile_options_set_precision(options, "fp16"));
  EXPECT_FAILS(compile(), FERRULE_UNSUPPORTED, "has no fp16");
  EXPECT_OK(ferrule_compile_options_keep_fp32(options, "99"));
  EXPECT_FAILS(compile(), FERRULE_INVALID_ARGUMENT, "\"99\"");

  int count = -1;
  const ferrule_gpu* gpu = nullptr;
  EXPECT_OK(ferrule_gpu_count(&count));
  ASSERT_EQ(count, devices().gpus.size());
  EXPECT_FAILS(ferrule_gpu_describe(count, &gpu), FERRULE_INVALID_ARGUMENT, "there is no GPU");
  if (count == 0) return;
  EXPECT_OK(ferrule_gpu_describe(0, &gpu));
  EXPECT_EQ(gpu->name, devices().gpus[0].name);
}

TEST(CModel, GivesMetadataAndSaysWhetherItHasState) {
  // An ONNX model for opset 17 that returns its float input "x", with the property "k" = "val".
  using namespace std::string_view_literals;
  constexpr std::string_view kOnnx =
      "\x08\x08\x42\x02\x10\x11"
      "\x3a\x12\x5a\x0b\x0a\x01x\x12\x06\x0a\x04\x08\x01\x12\x00\x62\x03\x0a\x01x"
      "\x72\x08\x0a\x01k\x12\x03val"sv;
  ferrule_model* model = nullptr;
  ASSERT_EQ(ferrule_model_load_bytes(kOnnx.data(), kOnnx.size(), &model), FERRULE_OK)
      << ferrule_last_error();
  const char* text = nullptr;
  EXPECT_EQ(ferrule_model_metadata_count(model), 1);
  EXPECT_OK(ferrule_model_metadata_key(model, 0, &text));
  EXPECT_STREQ(text, "k");
  EXPECT_OK(ferrule_model_metadata_value(model, "k", &text));
  EXPECT_STREQ(text, "val");
  EXPECT_FAILS(ferrule_model_metadata_value(model, "x", &text), FERRULE_INVALID_ARGUMENT, "no key");
  ferrule_model_free(model);

  EXPECT_OK(ferrule_model_map(kModel, &model));
  EXPECT_EQ(ferrule_model_metadata_count(model), 0);
  EXPECT_FALSE(ferrule_model_has_state(model));
  ferrule_model_free(model);
}

}  // namespace
}  // namespace ferrule
