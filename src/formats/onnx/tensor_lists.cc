#include "formats/onnx/tensor_lists.h"

#include <utility>

#include "base/fail.h"
#include "formats/lowering/arithmetic.h"
#include "formats/lowering/builder.h"
#include "formats/lowering/movement.h"
#include "ops/control/tensor_list.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

PartialInfo words() { return PartialInfo::of_rank(DType::int64, 1); }

std::optional<int> known_rank(Term x) {
  return x.has_rank() ? std::optional(x.rank()) : std::nullopt;
}

PartialInfo element_info(const Contents& list, int more_axes = 0) {
  const DType dtype = list.type.element;
  return list.rank ? PartialInfo::of_rank(dtype, *list.rank + more_axes) : PartialInfo{dtype};
}

/// Those of a list that has only `tensor`.
Contents contents_with(Term tensor) {
  if (tensor.contents() != nullptr) {
    fail(ErrorCode::unsupported, "a sequence or an optional may hold only tensors of numbers");
  }
  return {.type = {ValueType::Kind::sequence, tensor.dtype()}, .rank = known_rank(tensor)};
}

Term as_position(Term position) {
  return position ? cast(reshape(position, {}), DType::int64) : position;
}

/// The place among `places` that `position` names in a list of fixed length; nothing if only the
/// run can tell, or should complain. Null stands for the last place.
std::optional<ptrdiff_t> known_place(Term list, Term position, ptrdiff_t more_places) {
  const Terms* tensors = list.builder().elements(list);
  if (tensors == nullptr || (position && !position.number())) return {};
  const auto count = static_cast<double>(tensors->size());
  const double places = count + static_cast<double>(more_places);
  const double given = position ? *position.number() : places - 1;
  const double place = given < 0 ? given + count : given;
  return place >= 0 && place < places ? std::optional(static_cast<ptrdiff_t>(place)) : std::nullopt;
}

Term splice(Term list, Term records, Term position, Contents result) {
  const ops::SpliceList op{result.type.element};
  result.type.kind = ValueType::Kind::sequence;
  return list.builder().add(op, {list, records, as_position(position)},
                            list_info(std::move(result)));
}

Term empty_list(Builder& builder, DType element) {
  const Contents contents{.type = {ValueType::Kind::sequence, element}, .is_empty = true};
  return builder.with_contents(builder.integers({0}), list_info(contents).contents);
}

}  // namespace

PartialInfo list_info(Contents contents) {
  PartialInfo info = words();
  info.contents = std::make_shared<const Contents>(std::move(contents));
  return info;
}

const Contents& contents_of_list(Term list) {
  if (!is_list(list)) fail(ErrorCode::invalid_model, "an input must be a sequence, and is none");
  return *list.contents();
}

Contents common_contents(const Contents& a, const Contents& b) {
  if (a.type.element != b.type.element) {
    fail(ErrorCode::invalid_model, "a sequence of {} meets {}", to_string(a.type.element),
         to_string(b.type.element));
  }
  Contents common = a.is_empty ? b : a;
  if (!a.is_empty && !b.is_empty && a.rank != b.rank) common.rank.reset();
  common.type.kind = a.type.kind == ValueType::Kind::sequence ? b.type.kind : a.type.kind;
  return common;
}

Term records_of(Builder& builder, const Terms& tensors) {
  Terms records;
  for (const Term tensor : tensors)
    records.push_back(builder.add(ops::ToRecords{}, {tensor}, words()));
  return records.empty() ? builder.integers({}) : concat(records, 0);
}

Term append_records(Term list, Term records, const Contents& added) {
  return splice(list, records, {}, common_contents(contents_of_list(list), added));
}

Term make_list(Builder& builder, DType element, const Terms& tensors) {
  Term list = empty_list(builder, element);
  Contents contents = *list.contents();
  for (const Term tensor : tensors) contents = common_contents(contents, contents_with(tensor));
  if (!tensors.empty()) list = append_records(list, records_of(builder, tensors), contents);
  builder.set_elements(list, tensors);
  return list;
}

Term as_kind(Term list, ValueType::Kind kind) {
  Contents contents = contents_of_list(list);
  contents.type.kind = kind;
  return list.builder().with_contents(list, list_info(contents).contents);
}

Term list_count(Term list) {
  contents_of_list(list);
  const Terms* tensors = list.builder().elements(list);
  return tensors != nullptr ? list.builder().integer(std::ssize(*tensors)) : pick(list, 0, 0);
}

Term list_element(Term list, Term position) {
  const Contents& contents = contents_of_list(list);
  Builder& builder = list.builder();
  if (const auto place = known_place(list, position, 0))
    return builder.elements(list)->begin()[*place];
  return builder.add(ops::ListElement{contents.rank}, {list, as_position(position)},
                     element_info(contents));
}

Term insert_tensor(Term list, Term tensor, Term position) {
  Builder& builder = list.builder();
  const Contents contents = common_contents(contents_of_list(list), contents_with(tensor));
  const Term result = splice(list, records_of(builder, tensor), position, contents);
  if (const auto place = known_place(list, position, 1)) {
    Terms tensors = *builder.elements(list);
    tensors.insert(tensors.begin() + *place, tensor);
    builder.set_elements(result, std::move(tensors));
  }
  return result;
}

Term erase_tensor(Term list, Term position) {
  Builder& builder = list.builder();
  const Term result = splice(list, {}, position, contents_of_list(list));
  if (const auto place = known_place(list, position, 0)) {
    Terms tensors = *builder.elements(list);
    tensors.erase(tensors.begin() + *place);
    builder.set_elements(result, std::move(tensors));
  }
  return result;
}

Term join_list(Term list, int64_t axis, bool new_axis) {
  const Contents& contents = contents_of_list(list);
  Builder& builder = list.builder();
  if (const Terms* tensors = builder.elements(list); tensors != nullptr && !tensors->empty()) {
    return new_axis ? stack(*tensors, axis) : concat(*tensors, axis);
  }
  return builder.add(ops::JoinList{axis, new_axis, contents.rank}, {list},
                     element_info(contents, new_axis ? 1 : 0));
}

Term split_to_list(Term x, int64_t axis, Term sizes, bool drops_axis) {
  // More parts than this would swell the graph, and are hardly read one by one.
  constexpr int64_t kMostFixedParts = 1024;
  Builder& builder = x.builder();
  Contents contents = contents_with(x);
  if (x.has_rank()) x.axis(axis);
  if (contents.rank && drops_axis) --*contents.rank;
  const Term records = builder.add(ops::ToRecords{axis, drops_axis}, {x, sizes}, words());
  const Term list = append_records(empty_list(builder, x.dtype()), records, contents);
  const int64_t count = sizes.fixed_dimension(0).value_or(0);
  if (count == 0 || count > kMostFixedParts) return list;
  Terms parts = split(x, axis, static_cast<size_t>(count), {sizes});
  for (Term& part : parts) part = drops_axis ? squeeze(part, {axis}) : part;
  builder.set_elements(list, std::move(parts));
  return list;
}

}  // namespace ferrule::onnx
