#include "backends/cpu/elementwise/chain.h"

#include <algorithm>

#include "backends/cpu/elementwise/byte_table.h"
#include "backends/cpu/elementwise/estimate.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"

namespace ferrule::cpu {
namespace {

/// Rows shorter than this are repeated up to about kRepeatedRowLength.
constexpr size_t kShortRow = 128;
constexpr size_t kRepeatedRowLength = 512;

std::shared_ptr<const AlignedBuffer> repeat(std::span<const std::byte> row, size_t times) {
  auto repeated = std::make_shared<AlignedBuffer>(row.size() * times);
  for (size_t i = 0; i < times; ++i) std::ranges::copy(row, repeated->data() + i * row.size());
  return repeated;
}

}  // namespace

TensorId claim_clamps(StepBuilder& builder, Step& step, TensorId tensor,
                      kernels::OutputStage& stage) {
  for (NodeId id = builder.sole_reader(tensor); id != NodeId::none;
       id = builder.sole_reader(tensor)) {
    const auto map = unary_map(builder.isa(), builder.graph(), builder.node(id));
    if (!map || map->function != builder.kernels<kernels::UnaryKernels>().clamp) break;
    // Every activation's range holds zero, so two in a row are their intersection.
    stage.min = std::max(stage.min, map->params.min);
    stage.max = std::min(stage.max, map->params.max);
    tensor = builder.claim(step, id);
  }
  return tensor;
}

void Chain::add_link(Links::value_type link) {
  auto longer = empty() ? std::make_shared<Links>() : std::make_shared<Links>(*links_);
  longer->push_back(std::move(link));
  links_ = std::move(longer);
}

bool Chain::claim(StepBuilder& builder, Step& step, NodeId first, TensorId& tensor,
                  bool exclusive) {
  const TensorInfo& input = builder.info(tensor);
  const Node& node = builder.node(first);
  last_dimension_ = builder.dims(tensor).back();
  columns_ = static_cast<size_t>(input.shape.back());
  element_bytes_ = dtype_size(input.dtype);
  if (builder.is_claimed(first)) return false;
  if (auto table = claim_byte_table(builder, step, first, tensor, exclusive)) {
    add_link(std::move(*table));
    return true;
  }
  if (claim_swish(builder, step, first, tensor, exclusive)) return true;
  const TensorInfo& output = builder.info(node.outputs[0]);
  if ((exclusive && builder.uses(tensor) != 1) || output.shape != input.shape ||
      output.dtype != input.dtype) {
    return false;
  }
  if (auto map = unary_map(builder.isa(), builder.graph(), node)) {
    add_link(std::move(*map));
    tensor = builder.claim(step, first);
    return true;
  }
  return claim_binary(builder, step, first, tensor);
}

/// Fuses x * logistic(x) into one link.
bool Chain::claim_swish(StepBuilder& builder, Step& step, NodeId first, TensorId& tensor,
                        bool exclusive) {
  const auto* logistic = builder.as<ops::Unary>(first);
  if (logistic == nullptr || logistic->kind != ops::UnaryKind::logistic ||
      builder.info(tensor).dtype != DType::float32 || (exclusive && builder.uses(tensor) != 2)) {
    return false;
  }
  const NodeId second = builder.sole_reader(builder.node(first).outputs[0]);
  const auto* product = builder.as<ops::Binary>(second);
  if (product == nullptr || product->kind != ops::BinaryKind::mul ||
      product->activation != Activation::none ||
      std::ranges::count(builder.node(second).inputs, tensor) != 1) {
    return false;
  }
  add_link(named_unary_map(builder.isa(), "swish").value());
  builder.claim(step, first);
  tensor = builder.claim(step, second);
  return true;
}

bool Chain::claim_binary(StepBuilder& builder, Step& step, NodeId first, TensorId& tensor) {
  const Node& node = builder.node(first);
  std::optional<BinaryMap> map = binary_map(builder.isa(), builder.graph(), node);
  if (!map) return false;
  BinaryLink link{.map = std::move(*map), .other_is_left = node.inputs[0] != tensor};
  const TensorId other = node.inputs[link.other_is_left ? 0 : 1];
  const Shape& shape = builder.info(other).shape;
  const auto count = static_cast<size_t>(shape.element_count());
  if (shape.element_count() == builder.info(tensor).shape.element_count()) {
    link.broadcast = Broadcast::whole;
  } else if (count == 1) {
    link.broadcast = Broadcast::value;
  } else if (count == columns_ && shape.back() == shape.element_count()) {
    link.broadcast = Broadcast::row;
  } else {
    return false;
  }
  const Tensor* constant = builder.constant(other);
  if (constant != nullptr && link.broadcast == Broadcast::row && columns_ < kShortRow) {
    link.repeated_row = repeat(constant->bytes(), round_up(kRepeatedRowLength / columns_, 16));
  }
  prefer_estimate(link.map, static_cast<size_t>(builder.info(tensor).shape.element_count()));
  reads_variables_ = reads_variables_ || constant == nullptr;
  link.input = add_input(step, other);
  tensor = claim_clamps(builder, step, builder.claim(step, first), link.map.params.stage);
  add_link(std::move(link));
  return true;
}

TensorId Chain::claim_followers(StepBuilder& builder, Step& step, TensorId tensor) {
  constexpr size_t kMostLinks = 64;
  while (links().size() < kMostLinks && !builder.readers(tensor).empty() &&
         claim(builder, step, builder.readers(tensor).front(), tensor, /*exclusive=*/true)) {
  }
  return tensor;
}

Chain Chain::bound(const Shapes& shapes) const {
  Chain chain = *this;
  chain.columns_ = shapes[last_dimension_];
  return chain;
}

std::string Chain::suffix() const {
  std::string text;
  for (const auto& link : links()) {
    const auto* unary = std::get_if<UnaryMap>(&link);
    text += " + ";
    text += unary != nullptr ? unary->name : std::get<BinaryLink>(link).map.name;
  }
  return text;
}

double Chain::cycles_per_vector() const {
  double cycles = 0;
  for (const auto& link : links()) {
    const auto* unary = std::get_if<UnaryMap>(&link);
    cycles += unary != nullptr ? unary->cycles_per_vector
                               : std::get<BinaryLink>(link).map.cycles_per_vector;
  }
  return cycles;
}

void Chain::apply(const StepContext& context, const std::byte* source,
                  const Block& block) const noexcept {
  for (const auto& link : links()) {
    if (const auto* unary = std::get_if<UnaryMap>(&link)) {
      apply_link(*unary, context, source, block);
    } else {
      apply_link(*std::get_if<BinaryLink>(&link), context, source, block);
    }
    source = block.data;
  }
}

bool Chain::is_dense(const Block& block) const noexcept {
  return block.row_stride == block.columns.size() * element_bytes_;
}

void Chain::apply_link(const UnaryMap& map, const StepContext& /*context*/, const std::byte* source,
                       const Block& block) const noexcept {
  if (is_dense(block)) {
    map(source, block.data, block.rows.size() * block.columns.size());
    return;
  }
  for (size_t r = 0; r < block.rows.size(); ++r) {
    map(source + r * block.row_stride, block.data + r * block.row_stride, block.columns.size());
  }
}

void Chain::apply_link(const BinaryLink& link, const StepContext& context, const std::byte* source,
                       const Block& block) const noexcept {
  const auto run = [&](kernels::BinaryOperand other, size_t offset, size_t stride, size_t rows,
                       size_t columns) {
    const kernels::BinaryOperand own{source + offset, stride};
    link.map({link.other_is_left ? other : own, link.other_is_left ? own : other,
              block.data + offset, stride, rows, columns});
  };
  kernels::BinaryOperand other{context.inputs[link.input], 0, link.broadcast == Broadcast::value};
  if (link.broadcast == Broadcast::whole) other.row_stride = columns_ * element_bytes_;
  if (link.broadcast != Broadcast::value) {
    other.data += block.rows.begin * other.row_stride + block.columns.begin * element_bytes_;
  }

  const size_t count = block.rows.size() * block.columns.size();
  const bool whole_rows = is_dense(block) && block.columns.size() == columns_;
  if (link.broadcast == Broadcast::value ? is_dense(block)
                                         : whole_rows && link.broadcast == Broadcast::whole) {
    run(other, 0, 0, 1, count);
  } else if (whole_rows && link.repeated_row) {
    const size_t period = link.repeated_row->size();
    const size_t length = period / element_bytes_;
    run({link.repeated_row->data()}, 0, period, count / length, length);
    run({link.repeated_row->data()}, count / length * period, 0, 1, count % length);
  } else {
    run(other, 0, block.row_stride, block.rows.size(), block.columns.size());
  }
}

}  // namespace ferrule::cpu
