#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "nnapi/operand.h"

namespace ferrule::compat::nnapi {

struct Operation {
  int32_t code;
  std::vector<uint32_t> inputs;
  std::vector<uint32_t> outputs;
};

struct Network {
  std::vector<Operand> operands;
  /// As the caller added them.
  std::vector<Operation> operations;
  std::vector<uint32_t> inputs;
  std::vector<uint32_t> outputs;
  /// The positions of the operations, in an order in which they can run. Empty until the model is
  /// finished.
  std::vector<size_t> order;
};

struct ModelHandle {
  /// Compilations share it.
  std::shared_ptr<Network> network = std::make_shared<Network>();

  Network& unfinished() const {
    expect(network->order.empty(), "the model is already finished", kBadState);
    return *network;
  }
  std::shared_ptr<const Network> finished() const {
    expect(!network->order.empty(), "the model is not finished", kBadState);
    return network;
  }
};

}  // namespace ferrule::compat::nnapi
