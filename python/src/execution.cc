#include "ferrule/execution.h"

#include <nanobind/nanobind.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "arrays.h"
#include "base/fail.h"
#include "bindings.h"
#include "runtime/execution_impl.h"

namespace ferrule::python {
namespace {

/// From a name, an (operator, output) pair, or the file's number of the tensor.
TensorRef to_reference(nb::handle tensor) {
  if (nb::isinstance<nb::str>(tensor)) return from_text(tensor);
  if (nb::isinstance<nb::tuple>(tensor)) {
    return {to_integer<int>(tensor[0], "an operator's number"),
            to_integer<int>(tensor[1], "an output's number")};
  }
  return TensorSpec{.id = to_integer<int>(tensor, "a tensor's number")};
}

ExecutionOptions to_options(const nb::list& keep, bool keep_all, const nb::dict& carry) {
  ExecutionOptions options{.keep_all = keep_all};
  for (const auto& [output, input] : carry)
    options.carry.push_back({from_text(output), from_text(input)});
  for (const nb::handle tensor : keep) options.keep.push_back(to_reference(tensor));
  return options;
}

struct Unbind {
  void operator()(Execution* execution) const noexcept { execution->unbind(); }
};
/// Lets go of the caller's memory at the end of a call.
using CallBindings = std::unique_ptr<Execution, Unbind>;

/// An Execution that refuses a second caller, where C++ would have a data race.
class GuardedExecution {
 public:
  GuardedExecution(const Program& program, const nb::list& keep, bool keep_all,
                   const nb::dict& carry)
      : program_(program), execution_(program, to_options(keep, keep_all, carry)) {}

  /// Marks the execution as busy while it lives, or throws if it already is. The GIL guards the
  /// flag.
  class ExclusiveUse {
   public:
    explicit ExclusiveUse(GuardedExecution& owner)
        : execution_(owner.execution_), busy_(owner.busy_) {
      owner.check_idle();
      *busy_ = true;
    }
    ExclusiveUse(const ExclusiveUse&) = delete;
    ExclusiveUse& operator=(const ExclusiveUse&) = delete;
    ~ExclusiveUse() { *busy_ = false; }

    Execution* operator->() const noexcept { return &execution_; }

   private:
    Execution& execution_;
    std::shared_ptr<bool> busy_;
  };

  nb::list call(const nb::tuple& inputs, bool keep_state);
  nb::list outputs();

  void share_variables(GuardedExecution& other);
  void cancel() noexcept { execution_.cancel(); }

 private:
  void check_idle() const;
  bool fits_program(const std::vector<Array>& inputs) const;
  nb::list run_in_place(const std::vector<Array>& inputs);
  nb::list run_reshaped(const std::vector<Array>& inputs);
  nb::list copy_outputs() const;

  Program program_;

  Execution execution_;
  std::shared_ptr<bool> busy_ = std::make_shared<bool>(false);
  /// The last call may have left the execution planned for other shapes than the program's.
  bool reshaped_ = false;
};

using ExclusiveUse = GuardedExecution::ExclusiveUse;

void GuardedExecution::check_idle() const {
  if (*busy_) {
    fail(ErrorCode::invalid_argument,
         "this execution, or one that shares its variables, is running; give each thread an "
         "execution of its own, or call the program");
  }
}

/// A whole run. Without `keep_state`, it leaves nothing behind that the next caller could see.
nb::list GuardedExecution::call(const nb::tuple& inputs, bool keep_state) {
  const ExclusiveUse use(*this);
  std::vector<Array> arrays;
  arrays.reserve(inputs.size());
  for (const nb::handle input : inputs) arrays.emplace_back(input);
  if (!keep_state) execution_.reset_variables();

  const bool fits = fits_program(arrays);
  if (fits && !reshaped_) return run_in_place(arrays);
  reshaped_ = true;
  const nb::list outputs = run_reshaped(arrays);
  reshaped_ = !fits;
  return outputs;
}

/// Only the run can tell the outputs' shapes, so large ones are handed over where they lie. Large
/// inputs are not copied either, which spares a decoder two copies of its cache.
nb::list GuardedExecution::run_reshaped(const std::vector<Array>& inputs) {
  constexpr size_t kMostCopiedBytes = 16 << 10;
  const CallBindings bindings(&execution_);
  ExecutionImpl& impl = execution_.impl();
  const Graph& graph = impl.program().source_graph();
  {
    const WithoutGil released;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (i < graph.inputs.size() && inputs[i].bytes().size() > kMostCopiedBytes) {
        impl.bind_input(graph.inputs[i], inputs[i].tensor());
      } else {
        execution_.set_input(static_cast<int>(i), inputs[i].tensor());
      }
    }
    execution_.run();
  }
  nb::list outputs;
  for (const TensorId id : graph.outputs) {
    const Tensor& value = impl.read(id);
    std::optional<Tensor> shared =
        value.bytes().size() > kMostCopiedBytes ? impl.share(id) : std::nullopt;
    outputs.append(shared ? adopt_as_array(std::move(*shared)) : to_array(value));
  }
  return outputs;
}

bool GuardedExecution::fits_program(const std::vector<Array>& inputs) const {
  return std::ranges::equal(inputs, program_.inputs(), [](const Array& a, const TensorSpec& spec) {
    return a.dtype() == spec.info.dtype && a.shape() == spec.info.shape;
  });
}

nb::list GuardedExecution::run_in_place(const std::vector<Array>& inputs) {
  nb::list outputs;
  const CallBindings bindings(&execution_);
  for (size_t i = 0; i < inputs.size(); ++i) {
    execution_.bind_input(static_cast<int>(i), inputs[i].bytes());
  }
  const std::vector<TensorSpec>& specs = program_.outputs();
  const bool is_dynamic = std::ranges::any_of(specs, &TensorSpec::is_dynamic);
  for (size_t i = 0; !is_dynamic && i < specs.size(); ++i) {
    const nb::object array = empty_array(specs[i].info.dtype, specs[i].info.shape);
    outputs.append(array);
    execution_.bind_output(static_cast<int>(i), writable_bytes(array));
  }
  {
    const WithoutGil released;
    execution_.run();
  }
  return is_dynamic ? copy_outputs() : outputs;
}

nb::list GuardedExecution::copy_outputs() const {
  nb::list outputs;
  for (int i = 0; i < std::ssize(program_.outputs()); ++i) {
    outputs.append(to_array(execution_.peek_output(i)));
  }
  return outputs;
}

nb::list GuardedExecution::outputs() {
  const ExclusiveUse use(*this);
  return copy_outputs();
}

void GuardedExecution::share_variables(GuardedExecution& other) {
  check_idle();
  other.check_idle();
  execution_.share_variables(other.execution_);
  busy_ = other.busy_;
}

void run_from(GuardedExecution& self, int start, int stop) {
  const ExclusiveUse use(self);
  const WithoutGil released;
  use->run_from(start, stop);
}

void run_to(GuardedExecution& self, int stop) {
  const ExclusiveUse use(self);
  const WithoutGil released;
  use->run_to(stop);
}

bool step(GuardedExecution& self) {
  const ExclusiveUse use(self);
  const WithoutGil released;
  return use->step();
}

void set_input(GuardedExecution& self, int index, nb::handle value) {
  ExclusiveUse(self)->set_input(index, Array(value).tensor());
}

nb::list run_on_copies(GuardedExecution& self, const nb::tuple& inputs) {
  int index = 0;
  for (const nb::handle input : inputs) set_input(self, index++, input);
  {
    const ExclusiveUse use(self);
    const WithoutGil released;
    use->run();
  }
  return self.outputs();
}

void feed(GuardedExecution& self, nb::handle tensor, nb::handle value) {
  const ExclusiveUse use(self);
  const TensorRef reference = to_reference(tensor);
  const Array array(value);
  // It may wait for another thread's compile, which takes the GIL to look for signals.
  const WithoutGil released;
  use->feed(reference, array.tensor());
}

nb::object output(GuardedExecution& self, int index) {
  return to_array(ExclusiveUse(self)->peek_output(index));
}

nb::object fetch(GuardedExecution& self, nb::handle tensor) {
  return to_array(ExclusiveUse(self)->fetch(to_reference(tensor)));
}

nb::object describe(GuardedExecution& self, nb::handle tensor) {
  return to_python(ExclusiveUse(self)->describe(to_reference(tensor)));
}

nb::list live_tensors(GuardedExecution& self, int stop) {
  return to_python(ExclusiveUse(self)->live_tensors(stop));
}

}  // namespace

void bind_execution(nb::module_& module) {
  nb::class_<GuardedExecution>(module, "Execution")
      .def(nb::init<const Program&, const nb::list&, bool, const nb::dict&>())
      .def("call", &GuardedExecution::call)
      .def("outputs", &GuardedExecution::outputs)

      .def("share_variables", &GuardedExecution::share_variables)
      .def("cancel", &GuardedExecution::cancel)
      .def("set_input", set_input)
      .def("run_on_copies", run_on_copies)
      .def("run_from", run_from)
      .def("run_to", run_to)
      .def("step", step)
      .def("feed", feed)
      .def("output", output)
      .def("fetch", fetch)
      .def("describe", describe)
      .def("live_tensors", live_tensors)
      .def("position", [](GuardedExecution& self) { return ExclusiveUse(self)->position(); })
      .def("carry_stop", [](GuardedExecution& self) { return ExclusiveUse(self)->carry_stop(); })
      .def("release_memory", [](GuardedExecution& self) { ExclusiveUse(self)->release_memory(); })
      .def("reset_variables",
           [](GuardedExecution& self) { ExclusiveUse(self)->reset_variables(); });
}

}  // namespace ferrule::python
