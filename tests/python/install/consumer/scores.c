/* Usage: scores MODEL INPUT OUTPUT. Runs a model on raw bytes, in memory of its own. */
#include <ferrule/ferrule.h>
#include <stdio.h>
#include <stdlib.h>

static void check(ferrule_status status) {
  if (status == FERRULE_OK) return;
  fprintf(stderr, "%s\n", ferrule_last_error());
  exit((int)status);
}

int main(int argc, char** argv) {
  if (argc != 4) return 100;
  ferrule_model* model;
  ferrule_program* program;
  ferrule_execution* execution;
  const ferrule_tensor* input;
  const ferrule_tensor* output;
  check(ferrule_model_load(argv[1], &model));
  check(ferrule_model_compile(model, NULL, &program));
  check(ferrule_execution_create(program, NULL, &execution));
  check(ferrule_program_input(program, 0, &input));
  check(ferrule_program_output(program, 0, &output));

  void* pixels = malloc(input->byte_size);
  void* scores = malloc(output->byte_size);
  FILE* source = fopen(argv[2], "rb");
  FILE* target = fopen(argv[3], "wb");
  if (source == NULL || target == NULL) return 101;

  const size_t size = fread(pixels, 1, input->byte_size, source);
  check(ferrule_execution_bind_input(execution, 0, pixels, size));
  check(ferrule_execution_bind_output(execution, 0, scores, output->byte_size));
  check(ferrule_execution_run(execution));
  fwrite(scores, 1, output->byte_size, target);

  ferrule_execution_free(execution);
  ferrule_program_free(program);
  ferrule_model_free(model);
  free(pixels);
  free(scores);
  return fclose(source) != 0 || fclose(target) != 0;
}
