// Lowers ONNX's sequences and optionals, which are both lists of tensors. A list is a term for its
// packed form (ops/control/tensor_list.h). While its length is fixed, the builder also knows its
// tensors, and the functions here use those.
#pragma once

#include <cstdint>

#include "formats/lowering/contents.h"
#include "formats/lowering/term.h"

namespace ferrule::onnx {

using lowering::Contents;
using lowering::PartialInfo;
using lowering::Term;
using lowering::Terms;

PartialInfo list_info(Contents contents);
inline bool is_list(Term term) noexcept {
  return term && term.contents() != nullptr && term.contents()->type.is_list();
}
/// The contents of `list`. Throws unless it is one.
const Contents& contents_of_list(Term list);
/// What holds for a list that may be either of the two. Throws if their types differ.
Contents common_contents(const Contents& a, const Contents& b);

Term make_list(lowering::Builder& builder, DType element, const Terms& tensors);
/// `list` as another kind of list.
Term as_kind(Term list, ValueType::Kind kind);

/// An int64 scalar, which is -1 for a sequence that is absent.
Term list_count(Term list);
Term list_element(Term list, Term position);
/// A null `position` stands for the end.
Term insert_tensor(Term list, Term tensor, Term position);
Term erase_tensor(Term list, Term position);
Term join_list(Term list, int64_t axis, bool new_axis);
/// `sizes` is an int64 vector.
Term split_to_list(Term x, int64_t axis, Term sizes, bool drops_axis);

/// The records of some tensors, end to end.
Term records_of(lowering::Builder& builder, const Terms& tensors);
/// `list` followed by the tensors in `records`, which `added` describes.
Term append_records(Term list, Term records, const Contents& added);

}  // namespace ferrule::onnx
