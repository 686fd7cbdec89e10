// What the operators that have subgraphs share.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <vector>

#include "formats/onnx/name_scope.h"
#include "formats/onnx/source.h"

namespace ferrule::onnx {

/// The tensors that an operator's subgraphs take from the enclosing graphs. Constants are copied
/// in; the rest become inputs.
class Captures {
 public:
  Captures(const Source& node, const NameScope& scope);

  void append_to(std::vector<Term>& arguments) const;
  /// Defines all the captured names in `scope`, and returns the terms that it adds as inputs.
  Terms define_in(NameScope& scope) const;

 private:
  struct Capture {
    std::string_view name;
    Term term;
  };

  std::vector<Capture> stored_;
  std::vector<Capture> computed_;
};

/// Lowers a subgraph, whose own names hide those around it.
Terms add_body(const NameScope& around, GraphMessage graph, const Terms& arguments);
/// Gives a result the type that its caller expects, if its own is only a guess.
void add_output_as(Term result, DType dtype);
void expect_results(const Terms& results, size_t count);

/// From LoopWriter::finish(), when the body changes the rank of carried values that were given one.
struct RankChange : Error {
  explicit RankChange(std::vector<size_t> changed)
      : Error(ErrorCode::unsupported, "its body changes the rank of a value that it carries"),
        values(std::move(changed)) {}

  /// They count the calls of carry().
  std::vector<size_t> values;
};

/// Loop, Scan and SequenceMap, as an ops::While.
class LoopWriter {
 public:
  /// Lowers one iteration in `scope`. Its arguments are the iteration number, the condition, the
  /// carried values and the scanned rows. It returns the next condition, the next carried values,
  /// the rows to stack, and for each list that is extended a list of fixed length to append.
  using Body = std::function<Terms(const NameScope& scope, Terms arguments)>;

  /// The loop goes into the graph of `scope`, which defines the names that `node` captures.
  LoopWriter(const Source& node, const NameScope& scope, Term limit, Term condition);

  /// `info` must hold in every iteration.
  void carry(Term initial, PartialInfo info);
  /// Adds a tensor of which the body gets one row in each iteration. Call it after every carry().
  void scan(Term rows);
  /// Adds a list to which the body only appends. Carrying it would copy it in each iteration. A
  /// null `initial` stands for an empty list.
  void extend(Term initial) { extended_.push_back(initial); }

  /// Returns the final carried values, the stacked rows, and the extended lists.
  Terms finish(const Body& body);

 private:
  Terms add_state(NameScope& scope) const;
  size_t add_condition() const;
  Terms arguments_for(const Terms& state) const;
  void check_ranks(const Terms& results) const;
  size_t add_body_graph(const Body& body);

  const NameScope& scope_;
  Captures captures_;
  std::vector<Term> state_;
  std::vector<PartialInfo> infos_;
  size_t carried_ = 0;
  Terms extended_;
  /// Those of the body's results after the state.
  std::vector<PartialInfo> rows_;
};

}  // namespace ferrule::onnx
