#include "backends/cpu/cpu_backend.h"

namespace ferrule {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(kernels::Isa isa, std::shared_ptr<const FileBytes> file)
      : isa_(isa), file_(std::move(file)) {}

  std::string_view name() const noexcept override { return "cpu"; }
  std::string_view target() const noexcept override { return kernels::to_string(isa_); }

  std::optional<std::string> refusal(const Graph& /*graph*/, const Node& /*node*/) const override {
    return "it has no kernel for this operator";
  }
  std::vector<Step> compile(const Partition& /*partition*/) override { return {}; }

 private:
  kernels::Isa isa_;
  std::shared_ptr<const FileBytes> file_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(kernels::Isa isa, std::shared_ptr<const FileBytes> file) {
  return std::make_unique<CpuBackend>(isa, std::move(file));
}

}  // namespace ferrule
