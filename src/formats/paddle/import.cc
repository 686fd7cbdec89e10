#include "formats/paddle/import.h"

#include <algorithm>
#include <utility>

#include "base/file.h"
#include "formats/paddle/parameters.h"
#include "formats/paddle/source.h"
#include "formats/protobuf.h"
#include "tensor/parse.h"

namespace ferrule::paddle {
namespace {

/// Where a variable is read and written, as positions among all the operators, constants included.
struct Uses {
  /// A variable that is fetched counts as read at the end of the program.
  std::vector<size_t> reads;
  std::vector<size_t> writes;
  bool fed = false;

  /// Whether anything sees what the operator at `position` writes.
  bool is_read_after(size_t position) const {
    const auto read = std::ranges::upper_bound(reads, position);
    const auto write = std::ranges::upper_bound(writes, position);
    return read != reads.end() && (write == writes.end() || *read <= *write);
  }
  bool is_read_by(size_t position) const { return std::ranges::binary_search(reads, position); }
};

std::vector<Uses> find_uses(const Description& program) {
  std::vector<Uses> uses(program.variables.size());
  for (size_t position = 0; position < program.operators.size(); ++position) {
    for (const Slot& slot : program.operators[position].inputs) {
      for (const size_t id : slot.variables) uses[id].reads.push_back(position);
    }
    for (const Slot& slot : program.operators[position].outputs) {
      for (const size_t id : slot.variables) uses[id].writes.push_back(position);
    }
  }
  for (const size_t id : program.inputs) uses[id].fed = true;
  for (const size_t id : program.outputs) uses[id].reads.push_back(program.operators.size());
  return uses;
}

/// Names the unnamed slots after `signature`, a list of names from a LoweringRule, and sorts them:
/// those in `signature` in its order, then the others. `listed` is set to the number of the former.
std::vector<Slot> arrange(std::vector<Slot> slots, std::string_view signature, size_t& listed) {
  const std::vector<std::string_view> names = split(signature, ' ');
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i].name.empty()) slots[i].name = i < names.size() ? names[i] : std::to_string(i);
  }
  const auto place = [&](const Slot& slot) {
    return slot.name == "-" ? names.end() : std::ranges::find(names, slot.name);
  };
  std::ranges::stable_sort(slots, {}, place);
  listed = static_cast<size_t>(
      std::ranges::count_if(slots, [&](const Slot& slot) { return place(slot) != names.end(); }));
  return slots;
}

std::string printable(const std::string& type) {
  std::string quoted = quote(type);
  return quoted.size() == type.size() + 2 ? type : quoted;
}

class Importer {
 public:
  Importer(Module& module, const Description& program, Parameters& parameters)
      : program_(program),
        parameters_(parameters),
        builder_(module, parameters.file_bytes()),
        uses_(find_uses(program)),
        terms_(program.variables.size()) {}

  void run() {
    for (const size_t id : program_.inputs) add_input(id);
    for (; position_ < program_.operators.size(); ++position_) {
      const Operator& op = program_.operators[position_];
      if (is_constant(op)) {
        add_constant(op);
      } else if (const LoweringRule* rule = find_rule(program_.dialect, op.type)) {
        add_operator(op, *rule);
      } else {
        add_unknown(op);
      }
    }
    for (const size_t id : program_.outputs) builder_.add_output(read(id));
    builder_.finish();
  }

 private:
  void add_input(size_t id) {
    const Variable& variable = program_.variables[id];
    if (!variable.type.info()) {
      fail(ErrorCode::unsupported, "the input {} {}", quote(variable.name),
           variable.type.problem());
    }
    // Paddle's predictor infers every shape again from the inputs that it is given.
    terms_[id] = builder_.add_resizable_input(variable.name, *variable.type.info());
  }

  bool has_value(size_t id) const { return terms_[id] || program_.variables[id].stored; }

  /// What the variable holds now.
  Term read(size_t id) {
    const Variable& variable = program_.variables[id];
    if (!has_value(id)) {
      fail(ErrorCode::invalid_model, "{} is read, but is no input, parameter or earlier result",
           quote(variable.name));
    }
    if (terms_[id]) return terms_[id];
    terms_[id] = variable.type.info()
                     ? builder_.add_weight(variable.name, parameters_.value_of(variable))
                     : builder_.add_unsupported_tensor(variable.name, variable.type.problem());
    return terms_[id];
  }

  /// Each value of a variable is a tensor of its own. The variable's name goes to the value that is
  /// fed or stored, or else to the last one written. The other values are called "name@operator
  /// number".
  lowering::Output written(size_t id) const {
    const Variable& variable = program_.variables[id];
    const bool keeps_name =
        !uses_[id].fed && !variable.stored && uses_[id].writes.back() == position_;
    return {keeps_name ? variable.name : fmt::format("{}@{}", variable.name, number_),
            variable.type.info()};
  }

  void add_constant(const Operator& op) {
    const size_t id = op.outputs[0].variables[0];
    const lowering::Output output = written(id);
    Source source(builder_, op, {}, std::span(&output, 1));
    try {
      auto value = std::make_shared<const Tensor>(constant_value(op, source));
      source.expect_all_read();
      terms_[id] = builder_.add_weight(output.name, std::move(value));
    } catch (const Error& error) {
      const std::string problem = fmt::format("from {}: {}", op.type, error.what());
      if (error.code() != ErrorCode::unsupported) {
        fail(error.code(), "{}, {}", quote(output.name), problem);
      }
      terms_[id] = builder_.add_unsupported_tensor(output.name, "comes " + problem);
    }
  }

  void add_unknown(const Operator& op) {
    std::vector<Term> operands;
    VariableIds results;
    for (const Slot& slot : op.inputs) {
      // Control flow lists variables that only its own blocks give a value.
      for (const size_t id : slot.variables) {
        if (has_value(id)) operands.push_back(read(id));
      }
    }
    for (const Slot& slot : op.outputs) {
      results.insert(results.end(), slot.variables.begin(), slot.variables.end());
    }
    add(op, operands, results, [](std::span<const lowering::Output> /*outputs*/) -> Terms {
      fail(ErrorCode::unsupported, "this operator is not implemented");
    });
  }

  void add_operator(const Operator& op, const LoweringRule& rule) {
    size_t listed = 0;
    std::vector<Source::Input> inputs;
    std::vector<Term> operands;
    for (const Slot& slot : arrange(op.inputs, rule.inputs, listed)) {
      if (slot.name == "-") continue;
      inputs.push_back({.name = slot.name});
      for (const size_t id : slot.variables) {
        operands.push_back(read(id));
        inputs.back().terms.push_back(operands.back());
        inputs.back().declared.push_back(
            program_.variables[id].type.info().value_or(lowering::PartialInfo()).dimensions);
      }
    }
    VariableIds results;
    std::string problem;
    const std::vector<Slot> slots = arrange(op.outputs, rule.outputs, listed);
    for (size_t i = 0; i < slots.size(); ++i) {
      for (const size_t id : slots[i].variables) {
        const Uses& uses = uses_[id];
        // A batch norm lists its statistics as outputs, and leaves them as they are.
        if (i >= listed && (!uses.is_read_after(position_) || uses.is_read_by(position_))) continue;
        results.push_back(id);
        const std::string name = quote(program_.variables[id].name);
        if (i >= listed) problem = fmt::format("its output {} is not implemented", name);
        if (carries_state(id)) problem = fmt::format("it changes {} for the next run", name);
      }
    }
    add(op, operands, results, [&](std::span<const lowering::Output> outputs) {
      if (!problem.empty()) fail(ErrorCode::unsupported, "{}", problem);
      Source source(builder_, op, std::move(inputs), outputs);
      Terms terms = rule.lower(source);
      source.expect_all_read();
      return as_declared(std::move(terms), outputs);
    });
  }

  bool carries_state(size_t id) const {
    const Uses& uses = uses_[id];
    return program_.variables[id].stored && !uses.reads.empty() && uses.reads[0] <= uses.writes[0];
  }

  /// Before 2.5 Paddle had no scalars, and operators that now give one gave a list of one.
  static Terms as_declared(Terms terms, std::span<const lowering::Output> outputs) {
    if (terms.size() < outputs.size()) {
      fail(ErrorCode::invalid_model, "it has {} outputs, not {}", terms.size(), outputs.size());
    }
    terms.resize(outputs.size());
    for (size_t i = 0; i < terms.size(); ++i) {
      const auto& declared = outputs[i].declared;
      if (declared && declared->dimensions == Index{1} && terms[i].info().dimensions == Index{}) {
        terms[i] = lowering::unsqueeze(terms[i], {0});
      }
    }
    return terms;
  }

  template <typename Lower>
  void add(const Operator& op, std::span<const Term> operands, const VariableIds& results,
           const Lower& lower) {
    std::vector<lowering::Output> outputs;
    for (const size_t id : results) outputs.push_back(written(id));
    const Terms terms = builder_.add_operator(printable(op.type), operands, outputs,
                                              [&] { return lower(outputs); });
    for (size_t i = 0; i < results.size(); ++i) terms_[results[i]] = terms[i];
    ++number_;
  }

  const Description& program_;
  Parameters& parameters_;
  lowering::Builder builder_;
  /// By variable.
  std::vector<Uses> uses_;
  std::vector<Term> terms_;
  /// The current operator's position among all operators, and its number among those that are not
  /// constants.
  size_t position_ = 0;
  int number_ = 0;
};

}  // namespace

bool has_identifier(std::span<const std::byte> bytes) noexcept {
  const std::string_view text = protobuf::as_text(bytes);
  return is_protobuf_program(text) || is_json_program(text);
}

Module import_module(std::shared_ptr<const FileBytes> file,
                     const std::shared_ptr<const FileBytes>& parameters) {
  const std::string_view text = protobuf::as_text(file->bytes());
  const Description program =
      is_protobuf_program(text) ? read_protobuf_program(text) : read_json_program(text);
  if (program.outputs.empty()) {
    fail(ErrorCode::invalid_model,
         "this Paddle program has no outputs; save it for inference, with paddle.jit.save or "
         "paddle.static.save_inference_model");
  }
  Parameters values =
      parameters ? Parameters(program, parameters) : Parameters(program, file->path());
  Module module{.format = "paddle", .file = std::move(file), .weight_files = values.files()};
  Importer(module, program, values).run();
  return module;
}

}  // namespace ferrule::paddle
