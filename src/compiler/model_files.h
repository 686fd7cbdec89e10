// Keeps programs right when the user overwrites or truncates a model's files.
//
// A large file is mapped, so that weights can be packed straight from it and are not held twice.
// But a mapping shows every later change to the file, and faults past a new end. So whatever a call
// reads is copied out of it, and whatever else reads it checks first that the file is unchanged.
#pragma once

#include <memory>

#include "ferrule/tensor.h"
#include "graph/graph.h"

namespace ferrule {

/// Whether an ordinary call may make a plan, which can read any constant: the module has control
/// flow, state, dynamic shapes, or a free axis other than the batch.
bool plans_during_calls(const Module& module);

/// `constant` itself or, if it lies in a mapping of the module's files, a copy.
std::shared_ptr<const Tensor> copy_if_mapped(const Module& module,
                                             std::shared_ptr<const Tensor> constant);
/// Applies copy_if_mapped() to every constant of `module`.
void copy_mapped_constants(Module& module);

/// Throws `io`, naming the file, if one of the module's files has changed since it was mapped.
void check_files_unchanged(const Module& module);

}  // namespace ferrule
