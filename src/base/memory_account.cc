#include "base/memory_account.h"

#include "base/fail.h"

namespace ferrule {

MemoryAccount::MemoryAccount(size_t limit)
    : limit_(limit), used_(limit == 0 ? nullptr : std::make_shared<Counter>(0)) {}

MemoryAccount::Charge MemoryAccount::charge(size_t bytes) const {
  if (!used_) return {nullptr, Refund{}};
  if (bytes > limit_ - *used_) {
    fail(ErrorCode::over_limit,
         "the model needs {} more bytes beside the {} in use, and the limit on memory is {}", bytes,
         used_->load(), limit_);
  }
  *used_ += bytes;
  return {used_.get(), Refund{used_, bytes}};
}

}  // namespace ferrule
