#pragma once

#include <cstdint>
#include <memory>
#include <typeinfo>
#include <utility>

#include "ops/core/context.h"

namespace ferrule {

struct HostContext;

/// The bound of a family that only moves values: its error is at most its inputs' largest.
void pass_on_largest_error(const BoundContext& context);

/// What a node computes: the attributes of any one operator family, as ops/core/context.h describes
/// them. Immutable and cheap to copy.
///
/// There is no list of families, so a file depends on the headers of only those that it names.
class Op {
 public:
  /// An ops::Unsupported with no reason.
  Op();
  template <typename Family>
    requires requires(const Family& family, InferContext& context) { family.infer(context); }
  Op(Family family)  // NOLINT(google-explicit-constructor)
      : held_(std::make_shared<const Held<Family>>(std::move(family))) {}

  template <typename... Families>
  bool is() const noexcept {
    return ((*held_->family == typeid(Families)) || ...);
  }
  bool has_family_of(const Op& other) const noexcept {
    return *held_->family == *other.held_->family;
  }
  /// The attributes, or null if it is of another family.
  template <typename Family>
  const Family* as() const noexcept {
    return is<Family>() ? static_cast<const Family*>(held_->attributes) : nullptr;
  }
  /// For callers that know the family.
  template <typename Family>
  const Family& get() const {
    if (!is<Family>()) throw std::bad_cast();
    return *static_cast<const Family*>(held_->attributes);
  }

  /// Whether the family has run() in place of evaluate().
  bool needs_host() const noexcept { return held_->needs_host(); }
  friend void run_on_host(const Op& op, HostContext& context) { op.held_->run(context); }

  friend void infer(const Op& op, InferContext& context) { op.held_->infer(context); }
  friend Status evaluate(const Op& op, const EvalContext& context) noexcept {
    return op.held_->evaluate(context);
  }
  friend void bound(const Op& op, const BoundContext& context) { op.held_->bound(context); }
  friend int64_t macs(const Op& op, const Operands& operands) { return op.held_->macs(operands); }
  friend size_t scratch_bytes(const Op& op, const Operands& operands) {
    return op.held_->scratch_bytes(operands);
  }

 private:
  struct Interface {
    Interface(const std::type_info& type, const void* value) : family(&type), attributes(value) {}
    Interface(const Interface&) = delete;
    Interface& operator=(const Interface&) = delete;
    virtual ~Interface() = default;

    virtual void infer(InferContext& context) const = 0;
    virtual Status evaluate(const EvalContext& context) const noexcept = 0;
    virtual bool needs_host() const noexcept = 0;
    virtual void run(HostContext& context) const = 0;
    virtual void bound(const BoundContext& context) const = 0;
    virtual int64_t macs(const Operands& operands) const = 0;
    virtual size_t scratch_bytes(const Operands& operands) const = 0;

    const std::type_info* family;
    const void* attributes;
  };

  /// Supplies the members that a family may leave out.
  template <typename Family>
  struct Held final : Interface {
    static constexpr bool kNeedsHost = requires { &Family::run; };

    explicit Held(Family given) : Interface(typeid(Family), &value), value(std::move(given)) {}

    void infer(InferContext& context) const override { value.infer(context); }
    Status evaluate(const EvalContext& context) const noexcept override {
      if constexpr (kNeedsHost) {
        return {"it cannot run outside an execution"};
      } else {
        return value.evaluate(context);
      }
    }
    bool needs_host() const noexcept override { return kNeedsHost; }
    void run(HostContext& context) const override {
      if constexpr (kNeedsHost) value.run(context);
    }
    void bound(const BoundContext& context) const override {
      if constexpr (requires { value.bound(context); }) {
        value.bound(context);
      } else {
        pass_on_largest_error(context);
      }
    }
    int64_t macs(const Operands& operands) const override {
      if constexpr (requires { value.macs(operands); }) return value.macs(operands);
      return 0;
    }
    size_t scratch_bytes(const Operands& operands) const override {
      if constexpr (requires { value.scratch_bytes(operands); })
        return value.scratch_bytes(operands);
      return 0;
    }

    Family value;
  };

  std::shared_ptr<const Interface> held_;
};

}  // namespace ferrule
