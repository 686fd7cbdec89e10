#include "ops/control/packed_list.h"

#include "base/arithmetic.h"
#include "ferrule/shape.h"

namespace ferrule::ops {

std::optional<Record> Record::read(Words words, DType element) noexcept {
  if (words.empty() || words[0] < 0 || words[0] > kMaxRank || words[0] >= std::ssize(words))
    return {};
  const Words dimensions = words.subspan(1, static_cast<size_t>(words[0]));
  // Empty axes are left out of the product, so that no product of some dimensions can overflow.
  int64_t count = 1;
  bool is_empty = false;
  for (const int64_t dimension : dimensions) {
    if (dimension < 0 || dimension > Shape::kMaxElements / count) return {};
    is_empty |= dimension == 0;
    if (dimension > 0) count *= dimension;
  }
  const Words rest = words.subspan(1 + dimensions.size());
  const uint64_t size = is_empty ? 0 : static_cast<uint64_t>(count) * dtype_size(element);
  if (size > rest.size_bytes()) return {};
  const std::span<const std::byte> bytes = std::as_bytes(rest).first(static_cast<size_t>(size));
  return Record{words.first(1 + dimensions.size() + divide_up(bytes.size(), sizeof(int64_t))),
                dimensions, bytes};
}

std::optional<Record> PackedList::operator[](int64_t i) const noexcept {
  const Words records = words_.subspan(static_cast<size_t>(1 + count()));
  const int64_t start = words_[static_cast<size_t>(1 + i)];
  if (start < 0 || start >= std::ssize(records)) return {};
  return Record::read(records.subspan(static_cast<size_t>(start)), element_);
}

}  // namespace ferrule::ops
