#include "backends/vulkan/layout.h"

#include <algorithm>
#include <map>
#include <optional>

#include "backends/vulkan/device/buffer.h"
#include "base/arena.h"
#include "base/arithmetic.h"

namespace ferrule::vulkan {
namespace {

/// The memory of a value and of its aliases. `first` and `last` number the dispatches between which
/// it is live.
struct Storage {
  int64_t elements = 0;
  size_t first = 0;
  size_t last = 0;
  Place place;
  /// Where the host finds it, if it is an input or an output.
  std::optional<Place> host;
  bool is_fault = false;

  size_t bytes() const { return static_cast<size_t>(elements) * element_size(place.format); }
};

class Planner {
 public:
  explicit Planner(const Batch& batch) {
    for (const Operand& input : batch.inputs) touch(input);
    for (const auto& part : batch.parts) {
      if (part->is_alias) owners_[part->outputs[0].value] = owners_.at(part->inputs[0].value);
      for (const Dispatch& dispatch : part->dispatches) {
        for (const Operand& operand : dispatch.operands) {
          if (operand.is_computed()) touch(operand);
        }
        ++now_;
      }
      std::ranges::copy(part->faults, std::back_inserter(layout_.faults));
    }
    for (const Operand& input : batch.inputs) place_for_host(storage_of(input), Region::upload);
    for (const Operand& output : batch.outputs) place_for_host(touch(output), Region::download);
    for (const Fault& fault : layout_.faults) {
      storage_of(fault.record).is_fault = true;
      place_for_host(storage_of(fault.record), Region::download);
    }
  }

  Layout finish(const Batch& batch, bool unified) {
    std::vector<ArenaBlock> blocks;
    std::vector<Storage*> residents;
    for (Storage& storage : storages_) {
      if (storage.host && (unified || storage.is_fault)) {
        storage.place = *storage.host;
        continue;
      }
      storage.place.size = round_up(storage.bytes(), kBindingAlignment);
      blocks.push_back(batch.share_memory
                           ? ArenaBlock{storage.place.size, storage.first, storage.last}
                           : ArenaBlock{storage.place.size, 0, now_});
      residents.push_back(&storage);
    }
    size_of(Region::arena) = assign_offsets(blocks);
    for (size_t i = 0; i < blocks.size(); ++i) residents[i]->place.offset = blocks[i].offset;

    for (const auto& [value, owner] : owners_) layout_.places[value] = storages_[owner].place;
    for (const Operand& input : batch.inputs) layout_.inputs.push_back(transfer(input));
    for (const Operand& output : batch.outputs) layout_.outputs.push_back(transfer(output));
    return std::move(layout_);
  }

 private:
  size_t& size_of(Region region) { return layout_.sizes[static_cast<size_t>(region)]; }
  Storage& storage_of(const Operand& operand) { return storages_[owners_.at(operand.value)]; }

  /// A value is first seen where it is written, which decides its format.
  Storage& touch(const Operand& operand) {
    if (owners_.try_emplace(operand.value, storages_.size()).second) {
      storages_.push_back({operand.elements, now_, now_, {.format = operand.format}});
    }
    Storage& storage = storage_of(operand);
    storage.last = now_;
    return storage;
  }

  /// Gives an input or an output its place in a buffer that the host can reach. An output that is
  /// an alias of an input is read back from where the host wrote it.
  void place_for_host(Storage& storage, Region region) {
    if (storage.host) return;
    if (storage.place.format == kHalf) storage.place.format = kRoundedWord;
    const size_t size = round_up(storage.bytes(), kBindingAlignment);
    storage.host = Place{region, size_of(region), size, storage.place.format};
    size_of(region) += size;
  }

  Transfer transfer(const Operand& operand) {
    const Storage& storage = storage_of(operand);
    return {storage.host.value_or(Place{}), storage.place, storage.bytes()};
  }

  std::vector<Storage> storages_;
  /// By Operand::value, a position in `storages_`.
  std::map<int64_t, size_t> owners_;
  size_t now_ = 0;
  Layout layout_;
};

}  // namespace

Layout lay_out(const Batch& batch, bool unified) { return Planner(batch).finish(batch, unified); }

}  // namespace ferrule::vulkan
