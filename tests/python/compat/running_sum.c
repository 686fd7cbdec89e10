// Runs a model twice with a custom operator that has state, and prints the outputs and then the
// number of states that were not freed. The operator adds each value to a total, which starts at
// the byte of its options, and gives the totals.
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void* Handle;
typedef struct {
  int size;
  int data[];
} Ints;

Handle TfLiteModelCreateFromFile(const char*);
Handle TfLiteInterpreterOptionsCreate(void);
void TfLiteInterpreterOptionsAddOperator(Handle, Handle);
void TfLiteInterpreterOptionsAddCustomOp(Handle, const char*, const void*, int, int);
Handle TfLiteInterpreterCreate(Handle, Handle);
void TfLiteInterpreterDelete(Handle);
int TfLiteInterpreterResizeInputTensor(Handle, int, const int*, int);
int TfLiteInterpreterAllocateTensors(Handle);
int TfLiteInterpreterInvoke(Handle);
Handle TfLiteInterpreterGetInputTensor(Handle, int);
Handle TfLiteInterpreterGetOutputTensor(Handle, int);
int TfLiteTensorCopyFromBuffer(Handle, const void*, size_t);
int TfLiteTensorCopyToBuffer(Handle, void*, size_t);
Handle TfLiteOperatorCreate(int, const char*, int, void*);
void TfLiteOperatorSetInit(Handle, void* (*)(Handle, const char*, size_t));
void TfLiteOperatorSetFree(Handle, void (*)(Handle, void*));
void TfLiteOperatorSetPrepare(Handle, int (*)(Handle, Handle));
void TfLiteOperatorSetInvoke(Handle, int (*)(Handle, Handle));
Handle TfLiteOpaqueNodeGetInput(Handle, Handle, int);
Handle TfLiteOpaqueNodeGetOutput(Handle, Handle, int);
void* TfLiteOpaqueNodeGetUserData(Handle);
int TfLiteOpaqueTensorDim(Handle, int);
void* TfLiteOpaqueTensorData(Handle);
int TfLiteOpaqueContextResizeTensor(Handle, Handle, Ints*);
Ints* TfLiteIntArrayCreate(int);

static int live_states;

static void* create(Handle context, const char* options, size_t size) {
  (void)context;
  float* total = malloc(sizeof *total);
  *total = size == 1 ? (float)options[0] : 0;
  ++live_states;
  return total;
}

static void destroy(Handle context, void* total) {
  (void)context;
  free(total);
  --live_states;
}

static int prepare(Handle context, Handle node) {
  Ints* shape = TfLiteIntArrayCreate(1);
  shape->data[0] = TfLiteOpaqueTensorDim(TfLiteOpaqueNodeGetInput(context, node, 0), 0);
  return TfLiteOpaqueContextResizeTensor(context, TfLiteOpaqueNodeGetOutput(context, node, 0),
                                         shape);
}

static int invoke(Handle context, Handle node) {
  Handle input = TfLiteOpaqueNodeGetInput(context, node, 0);
  const float* values = TfLiteOpaqueTensorData(input);
  float* totals = TfLiteOpaqueTensorData(TfLiteOpaqueNodeGetOutput(context, node, 0));
  float* total = TfLiteOpaqueNodeGetUserData(node);
  for (int i = 0; i < TfLiteOpaqueTensorDim(input, 0); ++i) totals[i] = *total += values[i];
  return 0;
}

static void add_operator(Handle options, const char* interface) {
  enum { kCustom = 32 };
  static const struct {
    void* (*create)(Handle, const char*, size_t);
    void (*destroy)(Handle, void*);
    int (*prepare)(Handle, Handle);
    int (*invoke)(Handle, Handle);
    void* rest[7];
  } registration = {create, destroy, prepare, invoke, {0}};
  if (strcmp(interface, "registration") == 0) {
    TfLiteInterpreterOptionsAddCustomOp(options, "RunningSum", &registration, 1, 1);
    return;
  }
  Handle op = TfLiteOperatorCreate(kCustom, "RunningSum", 1, NULL);
  TfLiteInterpreterOptionsAddOperator(options, op);
  TfLiteOperatorSetInit(op, create);
  TfLiteOperatorSetFree(op, destroy);
  TfLiteOperatorSetPrepare(op, prepare);
  TfLiteOperatorSetInvoke(op, invoke);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  Handle options = TfLiteInterpreterOptionsCreate();
  add_operator(options, argv[1]);
  Handle interpreter = TfLiteInterpreterCreate(TfLiteModelCreateFromFile(argv[2]), options);
  const int length = 2;
  const float input[2] = {1, 2};
  float output[2];
  if (interpreter == NULL || TfLiteInterpreterResizeInputTensor(interpreter, 0, &length, 1) ||
      TfLiteInterpreterAllocateTensors(interpreter)) {
    return 1;
  }
  for (int run = 0; run < 2; ++run) {
    if (TfLiteTensorCopyFromBuffer(TfLiteInterpreterGetInputTensor(interpreter, 0), input,
                                   sizeof input) ||
        TfLiteInterpreterInvoke(interpreter) ||
        TfLiteTensorCopyToBuffer(TfLiteInterpreterGetOutputTensor(interpreter, 0), output,
                                 sizeof output)) {
      return 1;
    }
    printf("%g %g\n", output[0], output[1]);
  }
  TfLiteInterpreterDelete(interpreter);
  printf("%d\n", live_states);
  return 0;
}
