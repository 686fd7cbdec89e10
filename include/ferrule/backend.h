/* The interface of a backend that lives in a shared library of its own, in C99. docs/backends.md
 * shows how to write one. Such a library needs only this header: it links nothing of Ferrule's.
 *
 * Whatever Ferrule passes to a function is valid only during that call, constants included. Ferrule
 * makes one call at a time on a device, from any thread.
 *
 * A function that returns a message returns NULL when all is well. Ferrule copies the message
 * before it calls that device again.
 */
#pragma once

#include "ferrule/ferrule.h"

#ifdef __cplusplus
extern "C" {
#endif
/* NOLINTBEGIN(modernize-use-using) */

/** Within a version, only the structs that Ferrule makes gain fields, and only at their ends. */
#define FERRULE_BACKEND_VERSION 1

/** It is text, or a list of integers or of reals. A single number is a list of one, and a truth
 * value is the integer 0 or 1. */
typedef struct ferrule_attribute {
  const char* name;
  /** NULL for a list. */
  const char* text;
  size_t count;
  /** At most one of these is not NULL. */
  const int64_t* integers;
  const double* reals;
} ferrule_attribute;

/** One computation. An operator of the model's file becomes any number of nodes. */
typedef struct ferrule_node {
  /** Such as "conv" or "fully_connected", whatever the format of the file. */
  const char* op;
  size_t attribute_count;
  const ferrule_attribute* const* attributes;
  /** An input that is left out is NULL. Only a constant has `data`. All shapes are known. */
  size_t input_count;
  const ferrule_tensor* const* inputs;
  size_t output_count;
  const ferrule_tensor* const* outputs;
} ferrule_node;

/** Nodes that the backend has accepted, in an order in which they can run. A tensor has the same
 * address wherever the partition mentions it. */
typedef struct ferrule_partition {
  size_t node_count;
  const ferrule_node* const* nodes;
  /** What the nodes need from outside, apart from constants. */
  size_t input_count;
  const ferrule_tensor* const* inputs;
  /** The results that are needed outside. The others may stay in the device's memory. */
  size_t output_count;
  const ferrule_tensor* const* outputs;
} ferrule_partition;

typedef struct ferrule_backend_option {
  const char* key;
  const char* value;
} ferrule_backend_option;

typedef struct ferrule_backend {
  /** FERRULE_BACKEND_VERSION. */
  uint32_t version;
  /** What reports call the device. */
  const char* name;

  /** Called for each program. It should refuse an option that it does not know. */
  const char* (*open)(const ferrule_backend_option* options, size_t count, void** device);
  /** Called after every compiled partition of the device has been released. */
  void (*close)(void* device);
  /** Why the device cannot run `node`, which then runs on the processor; NULL if it can. */
  const char* (*refuse)(void* device, const ferrule_node* node);
  /** A node may be compiled many times, with other neighbours: for a stop, or for `diff`. */
  const char* (*compile)(void* device, const ferrule_partition* partition, void** compiled);
  /** The arrays follow the partition's inputs and outputs. Their memory does not overlap. */
  const char* (*run)(void* device, void* compiled, const void* const* inputs, void* const* outputs);
  void (*release)(void* device, void* compiled);

  /** Set it if a partition's floats can differ from those that its nodes give one by one. `diff`
   * then holds the partition to the wider error bound of all its nodes together. */
  bool fuses_roundings;
  /** Rough costs of a run, and of each byte of its inputs and outputs. A partition that the
   * processor would finish sooner stays there. With zeros, the device gets all that it accepts. */
  double seconds_per_run;
  double seconds_per_byte;
} ferrule_backend;

/** The one function that the library exports. The result must live as long as the library. */
FERRULE_BACKEND_API const ferrule_backend* ferrule_backend_entry(void);

/* NOLINTEND(modernize-use-using) */
#ifdef __cplusplus
}
#endif
