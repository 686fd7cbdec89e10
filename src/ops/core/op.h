#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "ops/core/attributes.h"
#include "ops/core/context.h"

namespace ferrule {

struct HostContext;

/// The error bound of an op that only moves values: the largest error among its inputs.
void pass_on_largest_error(const BoundContext& context);

/// The error bound of an op whose results follow from comparisons: 0 for exact inputs, and
/// otherwise infinite, since any error in an input can replace one result by another.
void bound_choices(const BoundContext& context);

/// The members that no op type may leave out. ops/core/context.h describes them all.
template <typename T>
concept OpType = requires(const T& op, InferContext& context) {
  op.infer(context);
  { op.op_name() } noexcept -> std::same_as<std::string_view>;
} && (std::is_empty_v<T> || requires(const T& op, Attributes& list) { op.list_attributes(list); });

/// What a node computes: a value of any one op type. Immutable and cheap to copy.
///
/// There is no list of op types, so a file depends only on the headers of the ones that it uses.
class Op {
 public:
  /// An ops::Unsupported with no reason.
  Op();
  template <OpType T>
  Op(T op)  // NOLINT(google-explicit-constructor)
      : held_(std::make_shared<const Held<T>>(std::move(op))) {}

  /// Such as "conv", "relu" or "max_pool". It is a string literal, so it is followed by a null
  /// character and outlives the op.
  std::string_view name() const noexcept { return held_->name(); }
  /// Everything besides the name and the operands that affects the result.
  Attributes attributes() const;

  template <typename... Types>
  bool is() const noexcept {
    return ((*held_->type == typeid(Types)) || ...);
  }
  bool has_type_of(const Op& other) const noexcept { return *held_->type == *other.held_->type; }
  /// The op as a `T`, or null if it is of another op type.
  template <typename T>
  const T* as() const noexcept {
    return is<T>() ? static_cast<const T*>(held_->address) : nullptr;
  }
  /// For callers that know the op type.
  template <typename T>
  const T& get() const {
    if (!is<T>()) throw std::bad_cast();
    return *static_cast<const T*>(held_->address);
  }

  /// Whether the op type has run() in place of evaluate().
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
    Interface(const std::type_info& id, const void* op) : type(&id), address(op) {}
    Interface(const Interface&) = delete;
    Interface& operator=(const Interface&) = delete;
    virtual ~Interface() = default;

    virtual std::string_view name() const noexcept = 0;
    virtual void list_attributes(Attributes& list) const = 0;
    virtual void infer(InferContext& context) const = 0;
    virtual Status evaluate(const EvalContext& context) const noexcept = 0;
    virtual bool needs_host() const noexcept = 0;
    virtual void run(HostContext& context) const = 0;
    virtual void bound(const BoundContext& context) const = 0;
    virtual int64_t macs(const Operands& operands) const = 0;
    virtual size_t scratch_bytes(const Operands& operands) const = 0;

    const std::type_info* type;
    const void* address;
  };

  /// Supplies the members that an op type may leave out.
  template <typename T>
  struct Held final : Interface {
    static constexpr bool kNeedsHost = requires { &T::run; };

    explicit Held(T given) : Interface(typeid(T), &value), value(std::move(given)) {}

    std::string_view name() const noexcept override { return value.op_name(); }
    void list_attributes(Attributes& list) const override {
      if constexpr (requires { value.list_attributes(list); }) value.list_attributes(list);
    }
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

    T value;
  };

  std::shared_ptr<const Interface> held_;
};

/// Such as `concat(axis=1, new_axis=false)`, or only the name if the op has no attributes.
std::string to_string(const Op& op);

}  // namespace ferrule
