#include "nnapi/api.h"

#include <cstdio>
#include <new>

#include "ferrule/error.h"

namespace ferrule::compat::nnapi {
namespace {

Result logged(const std::exception& error, Result code) noexcept {
  std::fprintf(stderr, "Ferrule's NNAPI: %s\n", error.what());
  return code;
}

}  // namespace

Result report_exception() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    // A caller may find an output's size by first giving too little room.
    return failure.code == kOutputTooSmall ? failure.code : logged(failure, failure.code);
  } catch (const Error& error) {
    const bool is_data =
        error.code() == ErrorCode::invalid_model || error.code() == ErrorCode::unsupported;
    return logged(error, is_data ? kBadData : kOpFailed);
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  } catch (const std::exception& error) {
    return logged(error, kOpFailed);
  }
}

}  // namespace ferrule::compat::nnapi
