#pragma once

#include <span>
#include <vector>

#include "compiler/program_impl.h"
#include "ferrule/execution.h"

namespace ferrule {

/// ExecutionOptions::carry, checked and in terms of a program's source graph.
struct CarriedInputs {
  struct Pair {
    TensorId output;
    TensorId input;
  };

  CarriedInputs(const ProgramImpl& program, std::span<const Carry> carry);

  std::vector<Pair> pairs;
  /// The inputs, sorted.
  std::vector<TensorId> spent;
  /// How many operators must run until all the outputs are computed; and until no input is read
  /// any more, too.
  int end = 0;
  int last_use = 0;
};

}  // namespace ferrule
