/* A backend for float32 relu and neg. Macros and options make it fail in each way that it could. */
#include <ferrule/backend.h>
#include <stdlib.h>
#include <string.h>

#ifndef VERSION
#define VERSION FERRULE_BACKEND_VERSION
#endif
#ifndef FUSES_ROUNDINGS
#define FUSES_ROUNDINGS false
#endif

enum { kMostTensors = 64 };

typedef struct {
  /* Where to fail, or what to get wrong. */
  char fault[16];
} device_t;

typedef struct {
  size_t tensor_count, node_count, input_count, output_count;
  const ferrule_tensor* tensors[kMostTensors];
  size_t sizes[kMostTensors];
  float* buffers[kMostTensors];
  struct {
    bool negates;
    size_t input, output;
  } nodes[kMostTensors];
  size_t inputs[kMostTensors], outputs[kMostTensors];
} program_t;

static bool has_fault(const void* device, const char* name) {
  return strcmp(((const device_t*)device)->fault, name) == 0;
}

static const char* open_device(const ferrule_backend_option* options, size_t count, void** result) {
  if (count > 0 && strcmp(options[0].key, "fault") != 0) return "no such option\x1b[2J";
  device_t* device = calloc(1, sizeof(device_t));
  if (count > 0) strncpy(device->fault, options[0].value, sizeof(device->fault) - 1);
  *result = device;
  return NULL;
}

static const char* refuse(void* device, const ferrule_node* node) {
  (void)device;
  if (strcmp(node->op, "relu") != 0 && strcmp(node->op, "neg") != 0) return "only relu and neg";
  return node->inputs[0]->dtype == FERRULE_FLOAT32 ? NULL : "only float32";
}

static size_t buffer_of(program_t* program, const ferrule_tensor* tensor) {
  for (size_t i = 0; i < program->tensor_count; ++i) {
    if (program->tensors[i] == tensor) return i;
  }
  const size_t i = program->tensor_count++;
  program->tensors[i] = tensor;
  program->sizes[i] = tensor->byte_size;
  program->buffers[i] = malloc(tensor->byte_size + 1);
  if (tensor->data != NULL) memcpy(program->buffers[i], tensor->data, tensor->byte_size);
  return i;
}

static const char* compile(void* device, const ferrule_partition* partition, void** result) {
  if (has_fault(device, "compile")) return "the bitstream is missing";
  program_t* program = calloc(1, sizeof(program_t));
  for (size_t i = 0; i < partition->node_count; ++i, ++program->node_count) {
    const ferrule_node* node = partition->nodes[i];
    program->nodes[i].negates = strcmp(node->op, "neg") == 0;
    program->nodes[i].input = buffer_of(program, node->inputs[0]);
    program->nodes[i].output = buffer_of(program, node->outputs[0]);
  }
  for (size_t i = 0; i < partition->input_count; ++i, ++program->input_count)
    program->inputs[i] = buffer_of(program, partition->inputs[i]);
  for (size_t i = 0; i < partition->output_count; ++i, ++program->output_count)
    program->outputs[i] = buffer_of(program, partition->outputs[i]);
  *result = program;
  return NULL;
}

static const char* run(void* device, void* compiled, const void* const* inputs,
                       void* const* outputs) {
  if (has_fault(device, "run")) return "the board is on fire";
  const program_t* program = compiled;
  const bool is_wrong =
      has_fault(device, "neg") || (has_fault(device, "joined") && program->node_count > 1);
  for (size_t i = 0; i < program->input_count; ++i)
    memcpy(program->buffers[program->inputs[i]], inputs[i], program->sizes[program->inputs[i]]);
  for (size_t n = 0; n < program->node_count; ++n) {
    const float* x = program->buffers[program->nodes[n].input];
    float* y = program->buffers[program->nodes[n].output];
    for (size_t i = 0; i < program->sizes[program->nodes[n].input] / sizeof(float); ++i) {
      y[i] = program->nodes[n].negates ? (is_wrong ? 1 - x[i] : -x[i]) : (x[i] < 0 ? 0 : x[i]);
    }
  }
  for (size_t i = 0; i < program->output_count; ++i)
    memcpy(outputs[i], program->buffers[program->outputs[i]], program->sizes[program->outputs[i]]);
  return NULL;
}

static void release(void* device, void* compiled) {
  (void)device;
  program_t* program = compiled;
  for (size_t i = 0; i < program->tensor_count; ++i) free(program->buffers[i]);
  free(program);
}

const ferrule_backend* ferrule_backend_entry(void) {
  static ferrule_backend backend = {VERSION, "toy",   open_device,     free, refuse, compile,
                                    run,     release, FUSES_ROUNDINGS, 0,    0};
#ifdef LACKS_RUN
  backend.run = NULL;
#endif
  return &backend;
}
