// For each folder, runs its model.tflite on input_N, of the shape in shape_N, and writes output_N.
// It uses the C interface alone, so it serves every build of the library.
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "ferrule/ferrule.h"

namespace {

void check(ferrule_status status) {
  if (status == FERRULE_OK) return;
  std::fprintf(stderr, "%s\n", ferrule_last_error());
  std::exit(status);
}

ferrule_program* compile(const std::string& folder) {
  ferrule_model* model = nullptr;
  check(ferrule_model_load((folder + "/model.tflite").c_str(), &model));
  ferrule_program* program = nullptr;
  check(ferrule_model_compile(model, nullptr, &program));
  ferrule_model_free(model);
  return program;
}

void set_input(ferrule_execution* execution, int index, const std::string& folder) {
  std::ifstream values(folder + "/input_" + std::to_string(index), std::ios::binary);
  std::ifstream sizes(folder + "/shape_" + std::to_string(index));
  const std::vector<char> bytes(std::istreambuf_iterator<char>(values), {});
  const std::vector<int64_t> shape(std::istream_iterator<int64_t>(sizes), {});
  check(ferrule_execution_set_input_with_shape(
      execution, index, shape.data(), static_cast<int>(shape.size()), bytes.data(), bytes.size()));
}

void run(const std::string& folder) {
  ferrule_program* program = compile(folder);
  ferrule_execution* execution = nullptr;
  check(ferrule_execution_create(program, nullptr, &execution));
  for (int i = 0; i < ferrule_program_input_count(program); ++i) set_input(execution, i, folder);
  check(ferrule_execution_run(execution));
  for (int i = 0; i < ferrule_program_output_count(program); ++i) {
    const ferrule_tensor* output = nullptr;
    check(ferrule_execution_output(execution, i, &output));
    std::ofstream(folder + "/output_" + std::to_string(i), std::ios::binary)
        .write(static_cast<const char*>(output->data),
               static_cast<std::streamsize>(output->byte_size));
  }
  ferrule_execution_free(execution);
  ferrule_program_free(program);
}

}  // namespace

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) run(argv[i]);
}
