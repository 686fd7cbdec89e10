// Drives the pins of the simulated matrix unit. For a real FPGA, only this class would change.
#pragma once

#include <Vmatrix_unit.h>

#include <cstdint>
#include <span>

#include "layer.h"

class Driver {
 public:
  explicit Driver(bool has_fault);

  void run(const Layer& layer, const int8_t* input, int8_t* output);

 private:
  /// Raises `pin` for one cycle.
  void pulse(CData& pin);
  void tick();
  void load_columns(const Layer& layer, size_t first, size_t count);
  /// Gives a byte for each of the eight columns.
  uint64_t multiply(std::span<const int8_t> row);

  VerilatedContext context_;
  Vmatrix_unit unit_{&context_};
};
