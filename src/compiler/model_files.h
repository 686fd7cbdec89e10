// Keeps programs right when the user overwrites or truncates a model's files.
//
// A large file is mapped, so that its weights are not held twice. But a mapping shows every later
// change to the file, and faults past a new end. So a weight is copied out of it when it is needed,
// after a check that the file is unchanged.
#pragma once

#include "graph/graph.h"

namespace ferrule {

/// Replaces each constant that lies in a mapping of the module's files by ConstantValue::in_file().
void detach_constants(Module& module);

/// Throws `io`, naming the file, if one of the module's files has changed since it was mapped.
void check_files_unchanged(const Module& module);

}  // namespace ferrule
