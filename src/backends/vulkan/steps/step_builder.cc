#include "backends/vulkan/steps/step_builder.h"

#include <algorithm>

namespace ferrule::vulkan {

std::optional<int> host_format(DType dtype) noexcept {
  switch (dtype) {
    case DType::float32:
    case DType::int32:
    case DType::uint32:
      return kWord;
    case DType::int64:
      return kLong;
    case DType::int16:
      return kShort;
    case DType::int8:
      return kSignedByte;
    case DType::uint8:
    case DType::boolean:
      return kUnsignedByte;
    default:
      return std::nullopt;
  }
}

StepBuilder::StepBuilder(Resources& resources, const Partition& partition, const Graph& sized)
    : resources_(resources),
      partition_(partition),
      sized_(sized),
      next_temporary_(std::ssize(partition.graph.tensors)) {
  if (!partition.fuse) return;
  for (const NodeId id : partition.nodes) {
    for (const TensorId tensor : node(id).inputs) readers_[tensor].push_back(id);
    for (const TensorId tensor : node(id).outputs) producers_[tensor] = id;
  }
}

bool StepBuilder::is_fixed(TensorId id, int first, int last) const {
  const Dims dims = partition_.graph.dims(id);
  const int start = first < 0 ? dims.rank() : 0;
  for (int axis = std::max(start + first, 0); axis < start + last; ++axis) {
    if (!dims[axis].is_constant()) return false;
  }
  return true;
}

bool StepBuilder::has_whole_quads(TensorId id) const {
  return is_fixed(id, -1) && info(id).shape.back() % 4 == 0;
}

bool StepBuilder::keeps_alignment() const {
  const auto keeps = [this](TensorId id) { return id == TensorId::none || keeps_alignment(id); };
  return std::ranges::all_of(step_.nodes, [&](NodeId id) {
    return std::ranges::all_of(node(id).inputs, keeps) &&
           std::ranges::all_of(node(id).outputs, keeps);
  });
}

bool StepBuilder::is_at_most(TensorId id, int axis, int64_t limit) const {
  const Dims dims = graph().dims(id);
  return !guard_less(limit, dims[axis < 0 ? axis + dims.rank() : axis]);
}

bool StepBuilder::keeps_fp32(NodeId id) const noexcept {
  return resources_.precision == Precision::fp32 ||
         (!partition_.keeps_fp32.empty() && partition_.keeps_fp32[index_of(id)] != 0);
}

std::span<const NodeId> StepBuilder::readers(TensorId tensor) const {
  const auto found = readers_.find(tensor);
  const auto producer = producers_.find(tensor);
  if (found == readers_.end() || producer == producers_.end()) return {};
  const auto may_fuse = [&](NodeId id) {
    return !is_claimed(id) && keeps_fp32(id) == keeps_fp32(producer->second);
  };
  const std::vector<NodeId>& all = found->second;
  if (std::ssize(all) != partition_.uses[index_of(tensor)] || !std::ranges::all_of(all, may_fuse)) {
    return {};
  }
  return all;
}

NodeId StepBuilder::sole_reader(TensorId tensor) const {
  const std::span<const NodeId> all = readers(tensor);
  return all.size() == 1 ? all[0] : NodeId::none;
}

NodeId StepBuilder::free_producer(TensorId tensor) const {
  const auto found = producers_.find(tensor);
  return found == producers_.end() || is_claimed(found->second) ? NodeId::none : found->second;
}

void StepBuilder::begin_step(NodeId id) {
  step_ = {};
  work_ = {};
  halves_ = !keeps_fp32(id);
  claim(id);
}

TensorId StepBuilder::claim(NodeId id) {
  claimed_.insert(id);
  step_.nodes.push_back(id);
  return node(id).outputs[0];
}

Operand StepBuilder::operand_for(TensorId id) const {
  return {static_cast<int64_t>(id), info(id).shape.element_count(),
          host_format(info(id).dtype).value_or(kWord)};
}

Operand StepBuilder::input(TensorId id) {
  Operand operand = operand_for(id);
  if (const auto& value = graph().tensor(id).constant) {
    operand.value = -1;
    operand.constant = constants().get({value}, "as stored", [&] {
      const std::shared_ptr<const Tensor> loaded = value.load();
      return Packed{{loaded->bytes().begin(), loaded->bytes().end()}};
    });
  } else if (std::ranges::count(step_.inputs, id) == 0) {
    step_.inputs.push_back(id);
    work_.inputs.push_back(operand);
  }
  return operand;
}

Operand StepBuilder::output(TensorId id) {
  Operand operand = operand_for(id);
  if (halves_ && info(id).dtype == DType::float32) {
    operand.format = kHalf;
    step_.stores_halves = true;
  }
  step_.outputs.push_back(id);
  work_.outputs.push_back(operand);
  return operand;
}

Operand StepBuilder::temporary(int64_t elements, int format) {
  return {next_temporary_++, elements, format};
}

Operand StepBuilder::table(const std::vector<std::byte>& bytes, int format) {
  std::string key(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return {.format = format,
          .constant = constants().get({}, std::move(key), [&] { return Packed{bytes}; })};
}

Operand StepBuilder::fault(const char* problem) {
  work_.faults.push_back(
      {temporary(sizeof(FaultRecord) / 4), problem, node(step_.nodes[0]).source_op});
  return work_.faults.back().record;
}

void StepBuilder::alias(TensorId from, TensorId to) {
  halves_ = false;
  input(from);
  output(to);
  work_.is_alias = true;
}

std::pair<Step, Work> StepBuilder::end_step(std::string name) {
  step_.name = std::move(name);
  std::ranges::sort(step_.nodes);
  const Work* const work = &work_;
  step_.packed_bytes = constant_bytes({&work, 1});
  return {std::move(step_), std::move(work_)};
}

size_t constant_bytes(std::span<const Work* const> parts) {
  std::unordered_set<const Constant*> seen = {nullptr};
  size_t total = 0;
  for (const Work* part : parts) {
    for (const Dispatch& dispatch : part->dispatches) {
      for (const Operand& operand : dispatch.operands) {
        if (seen.insert(operand.constant.get()).second) total += operand.constant->size;
      }
    }
  }
  return total;
}

}  // namespace ferrule::vulkan
