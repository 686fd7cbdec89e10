#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "ferrule/error.h"
#include "ferrule/execution.h"
#include "ferrule/model.h"

namespace ferrule {
namespace {

/// A protobuf field of fewer than 128 bytes.
std::string field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}

/// A float32 list of any length.
std::string port(const std::string& name) {
  return field(1, name) + field(2, field(1, "\x08\x01" + field(2, field(1, field(2, "n")))));
}

TEST(OnnxCustomOperator, IsFoundByDomainAndTypeAndGetsItsNode) {
  const std::string node = field(1, "x") + field(2, "y") + field(4, "First") + field(7, "app");
  const std::string graph = field(1, node) + field(11, port("x")) + field(12, port("y"));
  const std::string file = "\x08\x08" + field(7, graph) + field(8, "\x10\x11");
  const auto bytes = std::as_bytes(std::span(file));
  EXPECT_THROW(Model::load(bytes), Error);

  LoadOptions options;
  options.custom_operators["app.First"].compute = [&](auto inputs, auto given) {
    EXPECT_EQ(std::string(reinterpret_cast<const char*>(given.data()), given.size()), node);
    return std::vector{Tensor::from_values<float>({1}, {inputs[0].template values<float>()[0]})};
  };
  Execution execution(Model::load(bytes, options).compile());
  execution.set_input(0, Tensor::from_values<float>({3}, {7, 8, 9}));
  execution.run();
  EXPECT_THAT(execution.output(0).values<float>(), ::testing::ElementsAre(7));
}

}  // namespace
}  // namespace ferrule
