#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "interpreter/interpreter.h"
#include "tflite_c/held_tensor.h"

namespace ferrule::compat::tflite_c {

/// Keeps the TfLiteTensors of one graph in step with it.
///
/// A C program reads and writes tensors through pointers that it keeps. So a struct never moves,
/// and its memory moves only in an allocation after a resize, or when a result whose shape depends
/// on the data has outgrown it.
class GraphTensors {
 public:
  GraphTensors(lite::Interpreter& interpreter, int number, const Reporter& reporter);

  const lite::StoredGraph& stored() const noexcept { return graph_.stored(); }
  const std::vector<int>& variables() const noexcept { return variables_; }
  litert::Tensor* tensor(int index);

  void resize(int index, const int* dimensions, int rank, bool strict);
  /// Puts a tensor in the application's memory from now on.
  void use_memory(int index, std::span<std::byte> memory);
  void allocate();
  void invoke();
  /// For when the interpreter has changed the variables.
  void fetch_variables();

 private:
  void place(int index, HeldTensor& held);
  void place_result(int index, HeldTensor& held);
  void place_all();
  void store_variables();

  lite::Interpreter& interpreter_;
  int number_;
  lite::Subgraph& graph_;
  const Reporter& reporter_;
  std::vector<litert::Tensor> tensors_;
  /// For the inputs, the outputs, and whatever else the application has asked for.
  std::map<int, HeldTensor> held_;
  std::map<int, std::span<std::byte>> custom_memory_;
  std::vector<int> variables_;
  /// The tensors that a run fills, and whether only the run can tell the shape of each.
  std::map<int, bool> results_;
  bool is_placed_ = false;
};

}  // namespace ferrule::compat::tflite_c
