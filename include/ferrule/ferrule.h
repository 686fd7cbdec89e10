/* The C interface, in C99.
 *
 * A function that can fail returns a status, and ferrule_last_error() then says why. Its result
 * comes last among the parameters; a failure sets a result that is a pointer to NULL.
 *
 * Handles may be freed in any order, and freeing NULL does nothing. Models and programs are
 * immutable and may be shared between threads. Any other handle serves one caller at a time.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ferrule/export.h"

#ifdef __cplusplus
extern "C" {
#endif
/* NOLINTBEGIN(modernize-use-using) */

/** Later versions may add failures. */
typedef enum ferrule_status {
  FERRULE_OK = 0,
  FERRULE_INVALID_ARGUMENT = 1, /**< A call or an option that makes no sense. */
  FERRULE_INVALID_MODEL = 2,    /**< A damaged, foreign or inconsistent model. */
  FERRULE_INVALID_INPUT = 3,    /**< Data that does not fit the model. */
  FERRULE_UNSUPPORTED = 4,      /**< Valid, but not implemented by this build, backend or device. */
  FERRULE_IO_ERROR = 5,         /**< A file could not be used. */
  FERRULE_OVER_LIMIT = 6,       /**< More memory, work or nesting than a stated limit allows. */
  FERRULE_CANCELLED = 7,        /**< ferrule_execution_cancel() stopped the run. */
  FERRULE_OUT_OF_MEMORY = 8,
  FERRULE_INTERNAL_ERROR = 9, /**< Any other fault, in Ferrule or in the system. */
  FERRULE_DEVICE = 10         /**< The GPU or another device failed. */
} ferrule_status;

/** Describes this thread's latest failure, and is valid until its next. Empty before the first. */
FERRULE_API const char* ferrule_last_error(void);
/** The number, in the model file, of the operator at fault in that failure, or -1. */
FERRULE_API int ferrule_last_error_op(void);
/** The library's version, such as "1.2.3". */
FERRULE_API const char* ferrule_version(void);

/* Tensors */

/** Element types, named as in NumPy. */
typedef enum ferrule_dtype {
  FERRULE_BOOL = 0,
  FERRULE_INT8 = 1,
  FERRULE_UINT8 = 2,
  FERRULE_INT16 = 3,
  FERRULE_UINT16 = 4,
  FERRULE_INT32 = 5,
  FERRULE_UINT32 = 6,
  FERRULE_INT64 = 7,
  FERRULE_UINT64 = 8,
  FERRULE_FLOAT16 = 9,
  FERRULE_FLOAT32 = 10,
  FERRULE_FLOAT64 = 11,
  FERRULE_COMPLEX64 = 12
} ferrule_dtype;

/** A dense row-major array. Only the library makes these, so later versions may add fields. */
typedef struct ferrule_tensor {
  const char* name;
  ferrule_dtype dtype;
  int rank;
  const int64_t* shape;
  /** The dimensions again, with -1 for each that the file leaves free. */
  const int64_t* shape_signature;
  /** Its shape depends on the inputs' values, so that a program knows only the file's guess. */
  bool is_dynamic;
  /** real = scale * (stored - zero_point). There are no scales when it is not quantized, one for
   * the whole tensor, or one for each index of `quantized_axis`; and as many zero points. */
  size_t scale_count;
  const float* scales;
  const int32_t* zero_points;
  int quantized_axis;
  size_t byte_size;
  /** NULL where a program only describes the tensor. */
  const void* data;
} ferrule_tensor;

/** Frees a copy that ferrule_execution_fetch() made. */
FERRULE_API void ferrule_tensor_free(ferrule_tensor* tensor);

/* Models */

/** A validated graph with its weights. */
typedef struct ferrule_model ferrule_model;

/** If the file is overwritten later, compiled programs go on working, and what would have to read
 * it again gives FERRULE_IO_ERROR. */
FERRULE_API ferrule_status ferrule_model_load(const char* path, ferrule_model** model);
/** Runs from a mapping of the model's files, so that weights which are rarely read take no memory.
 * The files must not be changed in place while anything made from them lives. */
FERRULE_API ferrule_status ferrule_model_map(const char* path, ferrule_model** model);
/** Copies the bytes. */
FERRULE_API ferrule_status ferrule_model_load_bytes(const void* bytes, size_t size,
                                                    ferrule_model** model);
FERRULE_API void ferrule_model_free(ferrule_model* model);

/** One use of an operator of the application's own. It is valid only during the call. */
typedef struct ferrule_custom_call {
  void* user_data;
  size_t input_count;
  const ferrule_tensor* const* inputs;
  /** The bytes that the file stores with this use, usually a FlexBuffer. */
  const void* options;
  size_t options_size;
} ferrule_custom_call;

typedef struct ferrule_custom_results ferrule_custom_results;

/** Adds the next output, of the type that the file declares, and gives the memory to fill. That is
 * NULL when only the shapes are asked for. */
FERRULE_API ferrule_status ferrule_custom_results_add(ferrule_custom_results* results,
                                                      ferrule_dtype dtype, const int64_t* shape,
                                                      int rank, void** data);

/** Adds each output to `results`, and returns NULL, or else a message that says what went wrong.
 * Executions on several threads may call it at once. */
typedef const char* (*ferrule_custom_function)(const ferrule_custom_call* call,
                                               ferrule_custom_results* results);

typedef struct ferrule_load_options ferrule_load_options;

FERRULE_API ferrule_status ferrule_load_options_create(ferrule_load_options** options);
FERRULE_API void ferrule_load_options_free(ferrule_load_options* options);
/** As ferrule_model_map() does. */
FERRULE_API ferrule_status ferrule_load_options_set_run_from_mapping(ferrule_load_options* options,
                                                                     bool run_from_mapping);
/** Gives the code for the custom operator that the file calls `name`. `output_shapes` gets inputs
 * without data. It may be NULL, and the later operators are then planned only during a run.
 * `user_data` must outlive all that is made from the model. */
FERRULE_API ferrule_status ferrule_load_options_add_custom_operator(
    ferrule_load_options* options, const char* name, ferrule_custom_function compute,
    ferrule_custom_function output_shapes, void* user_data);

FERRULE_API ferrule_status ferrule_model_load_with_options(const char* path,
                                                           const ferrule_load_options* options,
                                                           ferrule_model** model);
FERRULE_API ferrule_status ferrule_model_load_bytes_with_options(
    const void* bytes, size_t size, const ferrule_load_options* options, ferrule_model** model);

FERRULE_API int ferrule_model_signature_count(const ferrule_model* model);
/** The name lives as long as `model`. */
FERRULE_API ferrule_status ferrule_model_signature(const ferrule_model* model, int index,
                                                   const char** name);

/** Whether a run leaves values, such as the state of an LSTM, that the execution's next run reads.
 */
FERRULE_API bool ferrule_model_has_state(const ferrule_model* model);

/** The texts that the file stores by key, which are ONNX's `metadata_props`, sorted by key. The
 * results live as long as `model`. */
FERRULE_API int ferrule_model_metadata_count(const ferrule_model* model);
FERRULE_API ferrule_status ferrule_model_metadata_key(const ferrule_model* model, int index,
                                                      const char** key);
/** FERRULE_INVALID_ARGUMENT if the file has no such key. */
FERRULE_API ferrule_status ferrule_model_metadata_value(const ferrule_model* model, const char* key,
                                                        const char** value);

/* Programs */

/** How to compile. The setters copy their arguments, which ferrule_model_compile() checks. */
typedef struct ferrule_compile_options ferrule_compile_options;

FERRULE_API ferrule_status ferrule_compile_options_create(ferrule_compile_options** options);
FERRULE_API void ferrule_compile_options_free(ferrule_compile_options* options);
/** "cpu", the default, "vulkan", "reference", or the path of a library: see ferrule/backend.h. */
FERRULE_API ferrule_status ferrule_compile_options_set_backend(ferrule_compile_options* options,
                                                               const char* backend);
/** An option for a backend that comes from a library. */
FERRULE_API ferrule_status ferrule_compile_options_set_backend_option(
    ferrule_compile_options* options, const char* key, const char* value);
/** 0, the default, uses the processors that affinity and quota allow, apart from little cores. */
FERRULE_API ferrule_status ferrule_compile_options_set_threads(ferrule_compile_options* options,
                                                               int threads);
/** An instruction set, such as "avx2". The default is the processor's best. */
FERRULE_API ferrule_status ferrule_compile_options_set_isa(ferrule_compile_options* options,
                                                           const char* isa);
/** Which of the model's signatures to run. The default is the main graph. */
FERRULE_API ferrule_status ferrule_compile_options_set_signature(ferrule_compile_options* options,
                                                                 const char* signature);
/** A shape to use for the input called `input`, in place of the file's. */
FERRULE_API ferrule_status ferrule_compile_options_set_shape(ferrule_compile_options* options,
                                                             const char* input,
                                                             const int64_t* shape, int rank);
/** False runs every operator as a step of its own, in memory of its own. */
FERRULE_API ferrule_status ferrule_compile_options_set_optimize(ferrule_compile_options* options,
                                                                bool optimize);
/** False refuses the operators that the backend lacks, which otherwise run on the next of "cpu"
 * and "reference" that has them. */
FERRULE_API ferrule_status ferrule_compile_options_set_fallback(ferrule_compile_options* options,
                                                                bool fallback);
/** The most that the program's computed and packed constants, or one execution's tensors, may take.
 * The default, 0, is no limit. */
FERRULE_API ferrule_status ferrule_compile_options_set_max_memory(ferrule_compile_options* options,
                                                                  size_t bytes);
/** The most iterations that a model's loops may take in one run, all together. */
FERRULE_API ferrule_status
ferrule_compile_options_set_max_iterations(ferrule_compile_options* options, int64_t iterations);
/** Makes random operators repeatable: a program's n-th run then always draws the same numbers. */
FERRULE_API ferrule_status ferrule_compile_options_set_seed(ferrule_compile_options* options,
                                                            uint64_t seed);
/** Sends operators to a backend. `operators` is a type as the file names it ("CONV_2D"), a number
 * ("7"), a half-open range ("7:12"), or several with commas. If several calls name one operator,
 * the last applies. */
FERRULE_API ferrule_status ferrule_compile_options_assign(ferrule_compile_options* options,
                                                          const char* operators,
                                                          const char* backend);
/** A GPU's number, or a part of its name. The default prefers a real one to a software one. */
FERRULE_API ferrule_status ferrule_compile_options_set_device(ferrule_compile_options* options,
                                                              const char* device);
/** How a GPU stores floats: "fp32", the default, or "fp16". Any other text is refused at once. */
FERRULE_API ferrule_status ferrule_compile_options_set_precision(ferrule_compile_options* options,
                                                                 const char* precision);
/** Adds operators, named as for an assignment, whose results stay float32 at any precision. */
FERRULE_API ferrule_status ferrule_compile_options_keep_fp32(ferrule_compile_options* options,
                                                             const char* operators);
/** The folder in which compiled GPU pipelines are kept between starts. The default is none. */
FERRULE_API ferrule_status ferrule_compile_options_set_cache_dir(ferrule_compile_options* options,
                                                                 const char* folder);

/** A GPU that the "vulkan" backend can use. Only the library makes these. */
typedef struct ferrule_gpu {
  const char* name;
  /** "discrete", "integrated", "virtual", "software" or "other". */
  const char* kind;
  const char* api_version;
  bool fp16;
  bool unified_memory;
  size_t memory_bytes;
} ferrule_gpu;

/** 0 where Vulkan is missing. The GPUs are looked for once in a process. */
FERRULE_API ferrule_status ferrule_gpu_count(int* count);
/** The description lives as long as the process. */
FERRULE_API ferrule_status ferrule_gpu_describe(int index, const ferrule_gpu** gpu);

/** A model compiled for a backend. */
typedef struct ferrule_program ferrule_program;

/** `options` may be NULL, for the defaults. */
FERRULE_API ferrule_status ferrule_model_compile(const ferrule_model* model,
                                                 const ferrule_compile_options* options,
                                                 ferrule_program** program);
FERRULE_API void ferrule_program_free(ferrule_program* program);

/** Like every function that returns a number, these give 0 for a NULL handle. */
FERRULE_API int ferrule_program_input_count(const ferrule_program* program);
FERRULE_API int ferrule_program_output_count(const ferrule_program* program);
FERRULE_API int ferrule_program_operator_count(const ferrule_program* program);
/** What an execution needs for the tensors between inputs and outputs. */
FERRULE_API size_t ferrule_program_arena_bytes(const ferrule_program* program);
/** Whether operator `op` runs on another backend than the one that the program was compiled for. */
FERRULE_API bool ferrule_program_falls_back(const ferrule_program* program, int op);

/** The descriptions live as long as `program`. */
FERRULE_API ferrule_status ferrule_program_input(const ferrule_program* program, int index,
                                                 const ferrule_tensor** input);
FERRULE_API ferrule_status ferrule_program_output(const ferrule_program* program, int index,
                                                  const ferrule_tensor** output);
FERRULE_API ferrule_status ferrule_program_find_input(const ferrule_program* program,
                                                      const char* name, int* index);
FERRULE_API ferrule_status ferrule_program_find_output(const ferrule_program* program,
                                                       const char* name, int* index);

typedef struct ferrule_input_shape {
  const char* input; /**< Its name. */
  const int64_t* shape;
  int rank;
} ferrule_input_shape;

/** A further program, for other shapes of some inputs, that shares the weights and the threads. */
FERRULE_API ferrule_status ferrule_program_resize(const ferrule_program* program,
                                                  const ferrule_input_shape* shapes, size_t count,
                                                  ferrule_program** resized);

/* Executions
 *
 * Operators are numbered as in the model file. Where a string names a tensor, "K" is operator K's
 * first output, "K:1" its second, and anything else a tensor's name.
 */

typedef struct ferrule_execution_options ferrule_execution_options;

FERRULE_API ferrule_status ferrule_execution_options_create(ferrule_execution_options** options);
FERRULE_API void ferrule_execution_options_free(ferrule_execution_options* options);
/** Adds a tensor to fetch after a run, which prevents fusion across it and reuse of its memory. */
FERRULE_API ferrule_status ferrule_execution_options_keep(ferrule_execution_options* options,
                                                          const char* tensor);
FERRULE_API ferrule_status ferrule_execution_options_keep_all(ferrule_execution_options* options);
/**
 * Makes an output the next run's value of an input, as for a decoder's cache. Give the input its
 * first value. Once a run has computed all carried outputs, setting any input or running again
 * moves them over without a copy. After a run that fails, set the input again.
 */
FERRULE_API ferrule_status ferrule_execution_options_carry(ferrule_execution_options* options,
                                                           const char* output, const char* input);

/** The state of one run of a program: its tensors, its variables, and how far it got. */
typedef struct ferrule_execution ferrule_execution;

/** `options` may be NULL, for the defaults. */
FERRULE_API ferrule_status ferrule_execution_create(const ferrule_program* program,
                                                    const ferrule_execution_options* options,
                                                    ferrule_execution** execution);
FERRULE_API void ferrule_execution_free(ferrule_execution* execution);

/** Copies an input, of the program's type and shape, and rewinds to operator 0. */
FERRULE_API ferrule_status ferrule_execution_set_input(ferrule_execution* execution, int index,
                                                       const void* data, size_t size);
/** The same for another shape, which may differ from the program's on the axes that the file leaves
 * free. The outputs' shapes follow in the next run. */
FERRULE_API ferrule_status ferrule_execution_set_input_with_shape(ferrule_execution* execution,
                                                                  int index, const int64_t* shape,
                                                                  int rank, const void* data,
                                                                  size_t size);
/** Makes runs read an input from the caller's memory, and rewinds. It needs no alignment, and must
 * stay valid until the input is set or bound again, or ferrule_execution_unbind() is called. */
FERRULE_API ferrule_status ferrule_execution_bind_input(ferrule_execution* execution, int index,
                                                        const void* data, size_t size);
/** Makes runs write an output to the caller's memory, which must stay valid while it is bound. It
 * must not overlap other bound memory, and the output must not be dynamic. */
FERRULE_API ferrule_status ferrule_execution_bind_output(ferrule_execution* execution, int index,
                                                         void* data, size_t size);
/** Lets go of all bound memory. The inputs that were bound are then not set. */
FERRULE_API void ferrule_execution_unbind(ferrule_execution* execution);

FERRULE_API ferrule_status ferrule_execution_run(ferrule_execution* execution);
/** Stops when operators [0, stop) have run. It goes on from the position when that is not past
 * `stop`, so that edits stay in effect, and starts again otherwise. */
FERRULE_API ferrule_status ferrule_execution_run_to(ferrule_execution* execution, int stop);
/** Runs operators [start, stop). What they need from earlier operators must be there, left by a
 * stop at `start` or fed. */
FERRULE_API ferrule_status ferrule_execution_run_range(ferrule_execution* execution, int start,
                                                       int stop);
/** The number of the next operator to run. */
FERRULE_API int ferrule_execution_position(const ferrule_execution* execution);
/** Makes the run in progress, or else the next, return FERRULE_CANCELLED before its next step. It
 * may be called from any thread, and from a signal handler. */
FERRULE_API void ferrule_execution_cancel(ferrule_execution* execution);

/** Gives back the memory of the largest run. Variables, and tensors that can be read, stay. */
FERRULE_API ferrule_status ferrule_execution_release_memory(ferrule_execution* execution);

/** An output where it lies. It is valid until the next call that changes the execution. */
FERRULE_API ferrule_status ferrule_execution_output(ferrule_execution* execution, int index,
                                                    const ferrule_tensor** output);
/** A copy, for ferrule_tensor_free(), of an input, an output, a constant, a tensor that is kept, or
 * one that operators after the stop still need. */
FERRULE_API ferrule_status ferrule_execution_fetch(const ferrule_execution* execution,
                                                   const char* tensor, ferrule_tensor** copy);
/** Replaces a tensor's values for the operators that are yet to run. */
FERRULE_API ferrule_status ferrule_execution_feed(ferrule_execution* execution, const char* tensor,
                                                  const void* data, size_t size);

/** Variables, such as the state of an LSTM, keep their values from run to run. This puts them back
 * as they were before the first. */
FERRULE_API ferrule_status ferrule_execution_reset_variables(ferrule_execution* execution);
/** From now on uses the variables of `other`, as the signatures of one model do. The two must be of
 * the same model, and must not run at the same time. */
FERRULE_API ferrule_status ferrule_execution_share_variables(ferrule_execution* execution,
                                                             ferrule_execution* other);

/* NOLINTEND(modernize-use-using) */
#ifdef __cplusplus
}
#endif
