#include "formats/lowering/any_rank.h"

#include <algorithm>
#include <span>

#include "base/fail.h"
#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "ops/control/subgraphs.h"
#include "ops/movement/reshape.h"

namespace ferrule::lowering {
namespace {

/// Each further input multiplies the number of subgraphs.
constexpr int kMostUnknownRanks = 2;

bool lacks_rank(Term input) { return input && !input.has_rank(); }

/// A subgraph that serves the ranks from `rank` up to that of the next case.
struct Case {
  int rank = 0;
  size_t graph = 0;
  std::vector<PartialInfo> results;
};

class RankSwitch {
 public:
  RankSwitch(Builder& builder, const std::vector<Term>& inputs, const LowerInto& lower)
      : builder_(builder), inputs_(inputs), lower_(lower), constants_(inputs.size()) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i]) continue;
      if (builder.stored(inputs[i])) {
        constants_[i] = builder.stored(inputs[i]);
      } else if (inputs[i].is_constant()) {
        constants_[i] = std::make_shared<const Tensor>(*inputs[i].value());
      } else {
        arguments_.push_back(inputs[i]);
      }
    }
  }

  /// Empty if the operator accepts no rank.
  Terms write() {
    std::vector<Case> cases;
    for (int rank = 0; rank <= kMaxRank; ++rank) {
      try {
        cases.push_back(lower_case(rank));
      } catch (const Error& error) {
        const ErrorCode code = error.code();
        if (code == ErrorCode::io || code == ErrorCode::over_limit || code == ErrorCode::cancelled)
          throw;
      }
    }
    if (cases.empty()) return {};
    const Terms given = choose(builder_, arguments_, cases);
    Terms results(is_given_.size());
    for (size_t i = 0, next = 0; i < results.size(); ++i) {
      if (is_given_[i]) results[i] = given[next++];
    }
    return results;
  }

 private:
  Terms add_arguments(Builder& subgraph) const {
    Terms arguments;
    for (const Term outer : arguments_) {
      arguments.push_back(subgraph.add_input_like("input", outer, outer.info()));
    }
    return arguments;
  }

  static Case finish(Builder& subgraph, int rank, const Terms& results) {
    Case made{rank};
    for (const Term result : results) {
      if (!result) continue;
      subgraph.add_output(result);
      made.results.push_back(result.info());
    }
    made.graph = subgraph.finish();
    return made;
  }

  Case lower_case(int rank) {
    Builder subgraph(builder_, fmt::format("for an input of rank {}", rank), /*must_fit=*/true);
    const Terms arguments = add_arguments(subgraph);
    std::vector<Term> inputs(inputs_.size());
    for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
      if (inputs_[i])
        inputs[i] = constants_[i] ? subgraph.constant(constants_[i], inputs_[i].info().contents)
                                  : arguments[next++];
    }
    Term& unknown = *std::ranges::find_if(inputs, lacks_rank);
    unknown = with_rank(unknown, rank);
    const Terms results = lower_for_any_rank(subgraph, inputs, lower_);
    is_given_.clear();
    for (const Term result : results) is_given_.push_back(static_cast<bool>(result));
    return finish(subgraph, rank, results);
  }

  /// One subgraph that runs the right one of `cases`.
  Case joined(std::span<const Case> cases) const {
    if (cases.size() == 1) return cases.front();
    Builder subgraph(builder_, "choice of rank");
    return finish(subgraph, cases.front().rank, choose(subgraph, add_arguments(subgraph), cases));
  }

  Terms choose(Builder& builder, std::vector<Term> arguments, std::span<const Case> cases) const {
    if (cases.size() == 1) {
      return builder.add_several(ops::Call{cases[0].graph}, arguments, cases[0].results);
    }
    const Case low = joined(cases.first(cases.size() / 2));
    Case high = joined(cases.subspan(cases.size() / 2));
    std::ranges::transform(low.results, high.results, high.results.begin(), common_info);
    const Term rank =
        builder.add(ops::ShapeOf{.rank_only = true}, {*std::ranges::find_if(arguments, lacks_rank)},
                    PartialInfo::of_rank(DType::int32, 0));
    arguments.insert(arguments.begin(), rank < high.rank);
    return builder.add_several(ops::If{low.graph, high.graph}, arguments, std::move(high.results));
  }

  Builder& builder_;
  const std::vector<Term>& inputs_;
  const LowerInto& lower_;
  /// By input. Each subgraph gets a copy of these, and the other inputs as its arguments.
  std::vector<ConstantValue> constants_;
  std::vector<Term> arguments_;
  /// By result, whether it is not null.
  std::vector<bool> is_given_;
};

}  // namespace

Terms lower_for_any_rank(Builder& builder, const std::vector<Term>& inputs,
                         const LowerInto& lower) {
  try {
    return lower(builder, inputs);
  } catch (const UnknownRank&) {
    const auto unknown = std::ranges::count_if(inputs, lacks_rank);
    if (unknown == 0 || unknown > kMostUnknownRanks) throw;
    Terms results = RankSwitch(builder, inputs, lower).write();
    if (results.empty()) throw;
    return results;
  }
}

}  // namespace ferrule::lowering
