#include <cstdint>
#include <vector>

#include <doctest/doctest.h>

#include "adapters/fixtures.hpp"

namespace graft::test {

TEST_CASE("a loss in chunks equals the whole one, and holds one chunk's logits") {
    constexpr Index rows = 385, classes = 70'001, width = 3;
    Cpu<> cpu;
    Rng rng{1};
    const Index chunk = loss_chunk_rows(cpu, rows, classes);
    REQUIRE(rows > 2 * chunk);
    const Tensor<> x = parameter(randn(cpu, {rows, width}, rng));
    AnyLinear head{Linear<AnyStorage>{randn(cpu, {classes, width}, rng)}};
    SUBCASE("a frozen head") {}
    SUBCASE("an adapted head, with dropout") {
        head.attach({.rank = 2, .dropout = 0.4, .method = Method::dora}, rng);
        nudge_all(head, rng);
    }

    std::vector<RowId> ids(rows);
    std::vector<Token> labels(rows);
    for (std::uint32_t row = 0; row < rows; ++row) {
        ids[row] = {row / 50, row % 50};
        labels[row] = row % 7 == 0 ? ignored_label : static_cast<Token>(rng.below(classes));
    }
    const auto row_ids = upload(cpu, {rows, 1}, ids);
    const Indices targets{cpu, labels};
    const Tensor<> weight = full(cpu, Shape{}, 0.01);
    std::vector<Tensor<>> trained = parameters(head);
    trained.push_back(x);
    SGD optimizer{trained};

    cpu.reset_peak();
    const Tensor<> chunked = head_loss(head, classes, x, row_ids, targets, weight);
    (3.0 * chunked).backward();
    // With an adapter: the raw logits, the finished ones, and their gradient.
    const double copies = head.has_adapter() ? 3.2 : 1.2;
    CHECK(cpu.memory().peak - cpu.memory().live < copies * chunk * classes * sizeof(float));
    const Numbers gradients = numbers(optimizer.gradients());

    optimizer.zero_grad();
    const ModeScope scope = with_row_ids(row_ids);
    const Tensor<> whole = cross_entropy(head(x), targets, weight);
    (3.0 * whole).backward();
    CHECK(relative_error(chunked, whole) < 1e-6);
    CHECK(relative_error(gradients, numbers(optimizer.gradients())) < 1e-5);
}

}  // namespace graft::test
