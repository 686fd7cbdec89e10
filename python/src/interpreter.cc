#include "interpreter/interpreter.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <utility>
#include <vector>

#include "arrays.h"
#include "base/fail.h"
#include "bindings.h"

namespace ferrule::python {
namespace {

nb::object sparsity_fields(const std::optional<lite::Sparsity>& sparsity) {
  if (!sparsity) return nb::none();
  nb::list axes;
  for (const lite::SparseAxis& axis : sparsity->axes) {
    axes.append(nb::make_tuple(axis.is_compressed, axis.dimension, to_list(axis.segments),
                               to_list(axis.indices)));
  }
  const nb::object blocked_axes =
      sparsity->blocked_axes ? nb::object(to_list(*sparsity->blocked_axes)) : nb::none();
  return nb::make_tuple(to_list(sparsity->order), blocked_axes, axes);
}

nb::dict port_numbers(const std::vector<lite::StoredSignature::Port>& ports) {
  nb::dict tensors;
  for (const auto& [name, tensor] : ports) tensors[to_text(name)] = tensor;
  return tensors;
}

nb::tuple signature_fields(const lite::StoredSignature& signature) {
  return nb::make_tuple(to_text(signature.name), signature.graph, port_numbers(signature.inputs),
                        port_numbers(signature.outputs));
}

int to_number(nb::handle index) { return to_integer<int>(index, "a tensor's number"); }

/// An interpreter that refuses a second caller, where C++ would have a data race.
class GuardedInterpreter {
 public:
  GuardedInterpreter(const Model& model, nb::handle options, bool keep_all)
      : interpreter_(model, to_compile_options(options), keep_all) {}

  int graph_count() const { return interpreter_.graph_count(); }

  nb::list signatures() const {
    nb::list all;
    for (const auto& signature : interpreter_.signatures()) all.append(signature_fields(signature));
    return all;
  }

  nb::tuple main_signature() const { return signature_fields(interpreter_.main_signature()); }

  /// The number of tensors, the inputs and the outputs.
  nb::tuple ports(int number) {
    const lite::StoredGraph& stored = interpreter_.graph(number).stored();
    return nb::make_tuple(stored.tensors.size(), to_list(stored.inputs), to_list(stored.outputs));
  }

  /// The fields of a ferrule._details.StoredTensor.
  nb::tuple describe(int number, nb::handle index) {
    const lite::Subgraph& graph = idle_graph(number);
    const lite::StoredTensor& tensor = graph.tensor(to_number(index));
    const nb::object blocks =
        tensor.blocks ? nb::object(nb::make_tuple(tensor.blocks->scales, tensor.blocks->zero_points,
                                                  tensor.blocks->size))
                      : nb::none();
    return nb::make_tuple(
        to_text(tensor.name), tensor.type, to_list(graph.dimensions(to_number(index))),
        to_list(tensor.shape_signature), to_list(tensor.scales), to_list(tensor.zero_points),
        tensor.axis, blocks, sparsity_fields(tensor.sparsity));
  }

  void resize(int number, nb::handle index, nb::handle shape, bool strict) {
    const Shape converted = to_shape(shape);
    idle_graph(number).resize(to_number(index), converted, strict);
  }

  void allocate(int number) {
    if (idle_graph(number).is_allocated()) return;
    const Busy busy(is_busy_);
    const WithoutGil released;
    interpreter_.allocate(number);
  }

  void invoke(int number) {
    idle_graph(number);
    last_read_.reset();
    const Busy busy(is_busy_);
    const WithoutGil released;
    interpreter_.invoke(number);
  }

  /// A run on the caller's arrays, by the numbers of their tensors. Gives those tensors' shapes.
  nb::list invoke_on(int number, const nb::dict& arrays) {
    lite::Subgraph& graph = idle_graph(number);
    std::vector<int> lent;
    const auto end_loans = [&] {
      for (const int index : lent) graph.end_loan(index);
    };
    try {
      for (const auto [index, array] : arrays) {
        graph.lend(lent.emplace_back(to_number(index)), writable_bytes(array));
      }
      invoke(number);
      nb::list shapes;
      for (const int index : lent) shapes.append(to_tuple(graph.info(index).shape.extents()));
      end_loans();
      return shapes;
    } catch (...) {
      end_loans();
      throw;
    }
  }

  void write(int number, nb::handle index, nb::handle value) {
    const Array array(value);
    lite::Subgraph& graph = idle_graph(number);
    graph.write(to_number(index), array.tensor());
    // A script that feeds outputs back as state, one by one, has yet to read the others.
    if (!value.is(last_read_) && graph.is_input(to_number(index))) graph.outdate_results();
  }

  nb::object read(int number, nb::handle index) {
    return last_read_ = to_array(*idle_graph(number).read(to_number(index)));
  }

  /// The bytes of an input, in place; None for another tensor.
  nb::object input_memory(int number, nb::handle index) {
    lite::Subgraph& graph = idle_graph(number);
    if (!graph.is_input(to_number(index))) return nb::none();
    using Memory = SharedSpan<std::byte>;
    const auto* const held = new Memory(graph.input_memory(to_number(index)));
    const nb::capsule owner(held, [](void* data) noexcept { delete static_cast<Memory*>(data); });
    return nb::cast(nb::ndarray<nb::numpy, uint8_t>(held->data(), {held->size()}, owner),
                    nb::rv_policy::reference);
  }

  void reset_variables() {
    idle_graph(0);
    interpreter_.reset_variables();
  }

 private:
  /// The GIL guards the flag.
  struct Busy {
    explicit Busy(bool& is_busy) : flag(is_busy) { flag = true; }
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;
    ~Busy() { flag = false; }

    bool& flag;
  };

  lite::Subgraph& idle_graph(int number) {
    if (is_busy_) {
      fail(ErrorCode::invalid_argument,
           "this interpreter is running; give each thread an interpreter of its own");
    }
    return interpreter_.graph(number);
  }

  lite::Interpreter interpreter_;
  nb::object last_read_;
  bool is_busy_ = false;
};

}  // namespace

void bind_interpreter(nb::module_& module) {
  nb::class_<GuardedInterpreter>(module, "Interpreter")
      .def(nb::init<const Model&, nb::handle, bool>())
      .def("graph_count", &GuardedInterpreter::graph_count)
      .def("signatures", &GuardedInterpreter::signatures)
      .def("main_signature", &GuardedInterpreter::main_signature)
      .def("ports", &GuardedInterpreter::ports)
      .def("describe", &GuardedInterpreter::describe)
      .def("resize", &GuardedInterpreter::resize)
      .def("allocate", &GuardedInterpreter::allocate)
      .def("invoke", &GuardedInterpreter::invoke)
      .def("invoke_on", &GuardedInterpreter::invoke_on)
      .def("write", &GuardedInterpreter::write)
      .def("read", &GuardedInterpreter::read)
      .def("input_memory", &GuardedInterpreter::input_memory)
      .def("reset_variables", &GuardedInterpreter::reset_variables);
}

}  // namespace ferrule::python
