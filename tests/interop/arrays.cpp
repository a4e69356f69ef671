#include <filesystem>
#include <vector>

#include <doctest/doctest.h>

#include <graft/graft.hpp>
#include <graft/interop/eigen.hpp>
#include <graft/interop/xtensor.hpp>

#include "support/errors.hpp"
#include "support/full_disk.hpp"
#include "support/temp_folder.hpp"

namespace graft::test {

TEST_CASE("Eigen's matrices, blocks and vectors go in and out without copies") {
    Cpu<> cpu;
    Eigen::Matrix<float, 3, 4, Eigen::RowMajor> matrix;
    matrix << 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11;
    const Tensor<> block = borrow(cpu, matrix.block(1, 1, 2, 2));
    CHECK(block.string() == "[[5, 6], [9, 10]]");
    CHECK(as_eigen(block).data() == &matrix(1, 1));
    CHECK(as_eigen(block)(1, 0) == 9);
    as_eigen(lend(block))(1, 1) = -1;
    CHECK(matrix(2, 2) == -1);

    const Eigen::Matrix2f by_columns{{1, 2}, {3, 4}};
    CHECK(borrow(cpu, by_columns.transpose()).string() == "[[1, 3], [2, 4]]");
    CHECK(borrow(cpu, by_columns.col(1)).string() == "[2, 4]");
    CHECK_FAILS(borrow(cpu, by_columns.row(1)), "adjacent");
    CHECK_FAILS(borrow(cpu, by_columns.col(1)).write(), "read-only");
}

TEST_CASE("xtensor's arrays go in and out without copies") {
    Cpu<> cpu;
    xt::xarray<float> array{{{0, 1, 2}, {3, 4, 5}}, {{6, 7, 8}, {9, 10, 11}}};
    const Tensor<> whole = borrow(cpu, array);
    CHECK(whole.shape() == Shape{2, 2, 3});
    CHECK(whole.view().data == array.data());

    const Tensor<> part = whole.detached_slice(Axis::cols, 1, 2);
    const auto strided = as_xtensor(part);
    CHECK(&strided(1, 0, 1) == &array(1, 0, 2));
    CHECK(xt::xarray<float>{strided} == xt::xarray<float>{{{1, 2}, {4, 5}}, {{7, 8}, {10, 11}}});
    CHECK(borrow(cpu, strided).to_vector() == part.to_vector());
    as_xtensor(lend(part))(3, 0) = -1;
    CHECK(array(1, 1, 1) == -1);

    xt::xarray<float, xt::layout_type::column_major> by_columns{{1, 2}, {3, 4}};
    CHECK_FAILS(borrow(cpu, by_columns), "row-major");
}

TEST_CASE(".npy files of either precision and order are read, and damaged ones refused") {
    Cpu<> cpu;
    const TempFolder folder;
    const std::filesystem::path path = folder / "values.npy";
    const Tensor<> values = tensor(cpu, {2, 3}, {1, 2, 3, 4, 5, 6});
    save_npy(path, slice(values, Axis::cols, 1, 2));
    CHECK(load_npy(cpu, path).string() == "[[2, 3], [5, 6]]");
    CHECK_FAILS_SYSTEM((FullDisk{20}, save_npy(path, values)), "cannot write", "values.npy");
    CHECK(load_npy(cpu, path).string() == "[[2, 3], [5, 6]]");
    CHECK(folder.entries() == 1);

    xt::dump_npy(path.string(), xt::xarray<double, xt::layout_type::column_major>{{1, 2, 3}, {4, 5, 6}});
    CHECK(load_npy(cpu, path).string() == values.string());
    std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
    CHECK_FAILS(load_npy(cpu, path), "values.npy", "not a whole");
    xt::dump_npy(path.string(), xt::xarray<int>{1, 2});
    CHECK_FAILS(load_npy(cpu, path), "<i4");
    CHECK_FAILS(load_npy(cpu, folder / "absent.npy"), "No such file");
}

}  // namespace graft::test
