#include <doctest/doctest.h>

#include <graft/core/shape.hpp>

#include "support/errors.hpp"

namespace graft::test {

TEST_CASE("any shape is a matrix") {
    CHECK(Shape{}.size() == 1);
    CHECK(Shape{7}.rows() == 1);
    CHECK(Shape{2, 3, 5}.rows() == 6);
    CHECK(Shape{0, 5}.size() == 0);
    CHECK(Shape{2, 3, 5}.with_cols(4).string() == "[2, 3, 4]");
    CHECK(Shape{1 << 20, 1 << 20}.size() == Index{1} << 40);
}

TEST_CASE("impossible shapes are refused") {
    CHECK_FAILS((Shape{2, -1}), "negative", "-1");
    CHECK_FAILS((Shape{1, 1, 1, 1, 1}), "at most 4");
    CHECK_FAILS((Shape{Index{1} << 32, Index{1} << 32}), "2^56");
    CHECK_FAILS((Shape{0, Index{1} << 32, Index{1} << 32}), "2^56");
}

}  // namespace graft::test
