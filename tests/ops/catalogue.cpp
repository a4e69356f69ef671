#include <doctest/doctest.h>

#include <graft/graft.hpp>

#include "ops/outcomes.hpp"
#include "oracle/expected.hpp"

namespace graft::test {

TEST_CASE("every op agrees with the oracle") {
    Cpu<double> wide{{.threads = 3}};
    Cpu<float> narrow{{.threads = 1}};
    for_each_case([&](const std::string& name, const auto& op) {
        INFO(name);
        Inputs in_wide{wide, Spacing::strided};
        Inputs in_narrow{narrow, Spacing::packed};
        const WideTensor<Cpu<double>> result = run_case(op, in_wide);
        const oracle::Matrix matrix = oracle::expected(op, oracle::Given{in_wide.host()});
        const Numbers expected{matrix.data(), matrix.data() + matrix.size()};
        CHECK(result.cols() == oracle::cols(matrix));
        CHECK(relative_error(numbers(result), expected) < 1e-12);
        CHECK(relative_error(numbers(run_case(op, in_narrow)), expected) < 1e-5);
    });
}

TEST_CASE("every gradient agrees with finite differences") {
    Cpu<double> cpu{{.threads = 1}};
    for_each_case([&](const std::string& name, const auto& op) {
        INFO(name);
        Inputs in{cpu, Spacing::packed};
        const bool is_tracked = run_case(op, in).requires_grad();
        std::vector<Tensor<Cpu<double>>> trained;
        for (const auto& entry : in.tensors()) {
            if (entry.second.is_parameter()) trained.push_back(entry.second);
        }
        REQUIRE(is_tracked == !trained.empty());
        if (is_tracked) CHECK(gradcheck([&] { return run_case(op, in); }, trained, {.step = 1e-5, .probes = 6}) < 1e-5);
    });
}

TEST_CASE("values and gradients do not depend on the compute type, threads or strides") {
    Cpu<double> wide{{.threads = 3}};
    check_against_reference(wide, Spacing::strided, 1e-12);
    Cpu<float> alone{{.threads = 1}};
    check_against_reference(alone, Spacing::packed, 1e-5);
    Cpu<float> team{{.threads = 3}};
    check_against_reference(team, Spacing::strided, 1e-5);
}

}  // namespace graft::test
