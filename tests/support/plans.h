#pragma once

#include <memory>

#include "compiler/program_impl.h"

namespace ferrule::testing {

/// The plan of the first stage of operators [begin, end).
inline std::shared_ptr<const Plan> plan_range(const Program& program, int begin, int end) {
  const ProgramImpl& impl = program.impl();
  return impl.compiler()->plan(*impl.compiled({.begin = begin, .end = end}), {}, [&](TensorId id) {
    return InputView{&impl.source_graph().info(id).shape};
  });
}

}  // namespace ferrule::testing
