// Lowers an einsum to sums, transposes and matrix products, contracting the operands from left to
// right.
#include <algorithm>
#include <string>

#include "base/fail.h"
#include "formats/lowering/arithmetic.h"
#include "formats/lowering/builder.h"
#include "formats/lowering/layers.h"
#include "formats/lowering/movement.h"

namespace ferrule::lowering {
namespace {

constexpr size_t kMaxOperands = 64;

/// A term with a label for each axis. The axes that an ellipsis covers are labelled with digits,
/// which count from its end.
struct Labelled {
  Term term;
  std::string labels;
};

bool has(std::string_view labels, char label) { return labels.find(label) != std::string::npos; }

int64_t position(const Labelled& x, char label) {
  return static_cast<int64_t>(x.labels.find(label));
}

template <typename Predicate>
std::string labels_where(std::string labels, const Predicate& holds) {
  std::erase_if(labels, [&](char label) { return !holds(label); });
  return labels;
}

/// Writes out the ellipsis, if there is one, as `count` digits.
std::string expand(std::string text, int64_t count) {
  const size_t ellipsis = text.find("...");
  if (ellipsis != std::string::npos) text.erase(ellipsis, 3);
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  if (!std::ranges::all_of(text, is_letter)) {
    fail(ErrorCode::invalid_model, "its equation has the malformed term {}", quote(text));
  }
  for (int64_t i = 0; ellipsis != std::string::npos && i < count; ++i) {
    text.insert(ellipsis, 1, static_cast<char>('0' + i));
  }
  return text;
}

Term arranged(const Labelled& x, std::string_view order) {
  std::vector<int64_t> permutation;
  for (const char label : order) permutation.push_back(position(x, label));
  return transpose(x.term, permutation);
}

/// Takes the diagonal wherever a label repeats.
Labelled without_repeats(Labelled x) {
  for (size_t first = 0; first < x.labels.size(); ++first) {
    const char label = x.labels[first];
    const size_t second = x.labels.find(label, first + 1);
    if (second == std::string::npos) continue;
    const Term last = move_axis(move_axis(x.term, static_cast<int64_t>(second), -1),
                                static_cast<int64_t>(first), -1);
    const Term side = dimension(last, -1);
    const Term flat = reshape(last, {dimensions(last, 0, -2), side * side});
    x.labels.erase(second, 1).erase(first, 1).push_back(label);
    return without_repeats({gather(flat, iota(side) * (side + 1), flat.rank() - 1), x.labels});
  }
  return x;
}

Labelled sum_all_except(const Labelled& x, std::string_view kept) {
  std::vector<int64_t> axes;
  for (const char label : x.labels) {
    if (!has(kept, label)) axes.push_back(position(x, label));
  }
  return {reduce(ops::ReduceKind::sum, x.term, axes, false),
          labels_where(x.labels, [&](char label) { return has(kept, label); })};
}

/// [batch..., the `free` axes as one, the `summed` ones as one]
Term as_matrices(const Labelled& x, const std::string& batch, const std::string& free,
                 const std::string& summed) {
  const Term sorted = arranged(x, batch + free + summed);
  if (free.size() == 1 && summed.size() == 1) return sorted;
  const int64_t first = std::ssize(batch);
  const int64_t middle = first + std::ssize(free);
  return reshape(sorted, {dimensions(sorted, 0, first), element_count(sorted, first, middle),
                          element_count(sorted, middle)});
}

/// Multiplies `a` by `b` and sums over every label that is not in `wanted`.
Labelled contract(Labelled a, Labelled b, const std::string& wanted) {
  // A dimension of 1 broadcasts, so against any other dimension its axis can be dropped.
  for (const char label : labels_where(a.labels, [&](char c) { return has(b.labels, c); })) {
    const bool a_is_one = a.term.fixed_dimension(position(a, label)) == 1;
    if (has(wanted, label) || a_is_one == (b.term.fixed_dimension(position(b, label)) == 1))
      continue;
    Labelled& narrow = a_is_one ? a : b;
    narrow =
        sum_all_except(narrow, labels_where(narrow.labels, [&](char c) { return c != label; }));
  }
  a = sum_all_except(a, wanted + b.labels);
  b = sum_all_except(b, wanted + a.labels);
  const std::string shared = labels_where(a.labels, [&](char c) { return has(b.labels, c); });
  const std::string batch = labels_where(shared, [&](char c) { return has(wanted, c); });
  const std::string summed = labels_where(shared, [&](char c) { return !has(wanted, c); });
  const std::string rows = labels_where(a.labels, [&](char c) { return !has(shared, c); });
  const std::string columns = labels_where(b.labels, [&](char c) { return !has(shared, c); });

  const Term product = matmul(as_matrices(a, batch, rows, summed),
                              as_matrices(b, batch, columns, summed), {.transpose_right = true});
  if (rows.size() == 1 && columns.size() == 1) return {product, batch + rows + columns};
  IntList shape = {dimensions(product, 0, -2)};
  for (const char label : rows) shape.emplace_back(dimension(a.term, position(a, label)));
  for (const char label : columns) shape.emplace_back(dimension(b.term, position(b, label)));
  return {reshape(product, shape), batch + rows + columns};
}

std::vector<Labelled> label_operands(std::string_view text, const std::vector<Term>& operands) {
  if (std::ranges::count(text, ',') + 1 != std::ssize(operands)) {
    fail(ErrorCode::invalid_model, "its equation does not have one term for each of its {} inputs",
         operands.size());
  }
  if (operands.size() > kMaxOperands) {
    fail(ErrorCode::unsupported, "it has more than {} inputs", kMaxOperands);
  }
  std::vector<Labelled> all;
  for (const Term operand : operands) {
    const std::string own(text.substr(0, text.find(',')));
    text.remove_prefix(std::min(own.size() + 1, text.size()));
    all.push_back({widen(operand), expand(own, operand.rank() + 3 - std::ssize(own))});
    if (std::ssize(all.back().labels) != operand.rank()) {
      fail(ErrorCode::invalid_model, "the term {} does not fit an input of {} axes", quote(own),
           operand.rank());
    }
  }
  return all;
}

/// `used` has the labels of all the inputs.
std::string result_labels(const std::string& equation, size_t arrow, std::string used) {
  std::ranges::sort(used);
  int64_t unnamed = 0;
  while (has(used, static_cast<char>('0' + unnamed))) ++unnamed;
  if (arrow == std::string::npos) {
    const auto is_lone = [&](char c) { return c > '9' && std::ranges::count(used, c) == 1; };
    return expand("..." + labels_where(used, is_lone), unnamed);
  }
  const std::string labels = expand(equation.substr(arrow + 2), unnamed);
  for (const char label : labels) {
    if (!has(used, label) || std::ranges::count(labels, label) > 1) {
      fail(ErrorCode::invalid_model, "its result has the label {} twice, or no input has it",
           label);
    }
  }
  return labels;
}

}  // namespace

Term einsum(std::string_view equation, const std::vector<Term>& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::vector<Labelled> all = label_operands(text.substr(0, arrow), operands);
  const auto labels_from = [&](size_t first) {
    std::string labels;
    for (size_t i = first; i < all.size(); ++i) labels += all[i].labels;
    return labels;
  };
  const std::string wanted = result_labels(text, arrow, labels_from(0));
  Labelled result = without_repeats(all[0]);
  for (size_t i = 1; i < all.size(); ++i) {
    result = contract(result, without_repeats(all[i]), wanted + labels_from(i + 1));
  }
  return cast(arranged(sum_all_except(result, wanted), wanted), operands[0].dtype());
}

}  // namespace ferrule::lowering
