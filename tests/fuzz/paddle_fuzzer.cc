// A Paddle program with its parameters, which no public function takes from memory. The model
// fuzzer runs the programs that need none.
//
// The input is the program's size as two little-endian bytes, the program, and its `.pdiparams`.
#include <algorithm>

#include "base/file.h"
#include "formats/paddle/import.h"
#include "fuzzer.h"
#include "graph/validate.h"

namespace ferrule::fuzzing {

void fuzz(Bytes input) {
  if (input.size() < 2) return;
  const Bytes files = input.subspan(2);
  const size_t stated = std::to_integer<size_t>(input[0]) | std::to_integer<size_t>(input[1]) << 8;
  const Bytes program = files.first(std::min(stated, files.size()));
  if (!paddle::has_identifier(program)) return;
  Module module = paddle::import_module(FileBytes::copy(program),
                                        FileBytes::copy(files.subspan(program.size())));
  refuse_unsupported(validate(module));
}

}  // namespace ferrule::fuzzing
