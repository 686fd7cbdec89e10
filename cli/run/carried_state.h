// The inputs besides the recording in `run --windows`. A streaming ONNX model has no variables: it
// gives its state as an output, and takes it back as an input with the next window.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/input.h"
#include "ferrule/execution.h"

namespace ferrule::cli {

class CarriedState {
 public:
  /// `sources` has the file or generator of each input, and is empty for a state that starts at
  /// zero. `recording` is the position of the waveform, and `pairs` are the values of --carry.
  CarriedState(const Program& program, std::span<const std::string> sources, int recording,
               const processing::InputOptions& reading, std::span<const std::string> pairs);

  void set_inputs(Execution& execution) const;
  /// After a run. The first call pairs each input that --carry does not name with the output of its
  /// type and shape, and throws where that is ambiguous.
  void take_from(const Execution& execution);

 private:
  struct Input {
    int position;
    Tensor value;
    bool is_given;
    bool is_paired = false;
    /// Nothing for an input that keeps its value.
    std::optional<int> output;
  };

  void pair_by_name(const std::string& pair);
  void pair_by_shape(Input& input, const Execution& execution) const;

  Program program_;
  std::vector<Input> inputs_;
};

}  // namespace ferrule::cli
