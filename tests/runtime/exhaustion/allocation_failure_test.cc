// Each allocation of a job fails in turn. The job must then throw std::bad_alloc or do without, and
// leave its objects fit to do it again.
#include <gtest/gtest.h>

#include <functional>
#include <new>
#include <optional>
#include <string>

#include "ferrule/error.h"
#include "ferrule/execution.h"
#include "support/failing_allocation.h"
#include "support/networks.h"

namespace ferrule::testing {
namespace {

using Action = std::function<void()>;

/// Calls `prepare`, `job` and `check` once for each allocation that `job` makes, with that
/// allocation failing, and once more without a failure.
void sweep(const Action& prepare, const Action& job, const Action& check) {
  size_t thrown = 0;
  bool has_failed = true;
  for (size_t number = 0; has_failed && !::testing::Test::HasFailure(); ++number) {
    SCOPED_TRACE("allocation " + std::to_string(number));
    prepare();
    try {
      const FailingAllocation failure(number);
      job();
      has_failed = failure.has_failed();
    } catch (const std::bad_alloc&) {
      ++thrown;
      job();
    }
    check();
  }
  EXPECT_GT(thrown, 0U);
}

TEST(FailedAllocation, WhileLoading) {
  const std::string path = FERRULE_SOURCE_DIR "/examples/fashion_mnist/resnet_int8.tflite";
  const auto operators = Model::load(path).operators();
  std::optional<Model> model;
  sweep([&] { model.reset(); }, [&] { model = Model::load(path); },
        [&] { EXPECT_EQ(model->operators(), operators); });
}

TEST(FailedAllocation, WhileParsingAPaddleProgram) {
  const std::string text =
      R"({"base_code": {"magic": "other", "list": [[1, 2], {"a": [3], "a": 4}]}})";
  std::string message;
  const auto load = [&] {
    try {
      Model::load(std::as_bytes(std::span(text)));
    } catch (const Error& error) {
      message = error.what();
    }
  };
  sweep([&] { message.clear(); }, load,
        [&] { EXPECT_NE(message.find("repeats the key"), std::string::npos); });
}

class FailedAllocationOn : public ::testing::TestWithParam<DType> {
 protected:
  Program compile() const { return model_.compile({.threads = 2}); }

  Tensor run(Execution& execution) const {
    execution.set_input(0, input_);
    execution.run();
    return execution.output(0);
  }

  Tensor run(const Program& program) const {
    Execution execution(program);
    return run(execution);
  }

  void expect_right() const { EXPECT_TRUE(same_bytes(result_, expected_)); }

  const Model model_ = small_network(GetParam());
  const Tensor input_ = network_input();
  const Tensor expected_ = run(compile());
  Tensor result_;
};

TEST_P(FailedAllocationOn, CompilingAndTheFirstRun) {
  sweep([] {}, [&] { result_ = run(compile()); }, [&] { expect_right(); });
}

TEST_P(FailedAllocationOn, AnExecutionThatRunsAgain) {
  const Program program = compile();
  std::optional<Execution> execution;
  sweep([&] { execution.emplace(program); }, [&] { result_ = run(*execution); },
        [&] { expect_right(); });
}

TEST_P(FailedAllocationOn, PlanningAStop) {
  std::optional<Execution> execution;
  const auto stop_and_resume = [&] {
    execution->set_input(0, input_);
    execution->run_to(2);
    execution->run_from(2);
    result_ = execution->output(0);
  };
  execution.emplace(compile());
  stop_and_resume();
  const Tensor expected = result_;
  sweep([&] { execution.emplace(compile()); }, stop_and_resume,
        [&] { EXPECT_TRUE(same_bytes(result_, expected)); });
}

INSTANTIATE_TEST_SUITE_P(Networks, FailedAllocationOn,
                         ::testing::Values(DType::float32, DType::int8));

}  // namespace
}  // namespace ferrule::testing
