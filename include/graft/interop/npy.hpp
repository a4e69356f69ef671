// NumPy's .npy files, which xtensor reads and writes.
#pragma once

#include <filesystem>
#include <fstream>
#include <vector>

#if __has_include(<xtensor/containers/xarray.hpp>)  // since 0.26
#include <xtensor/containers/xarray.hpp>
#include <xtensor/io/xnpy.hpp>
#else
#include <xtensor/xarray.hpp>
#include <xtensor/xnpy.hpp>
#endif

#include <graft/autograd/create.hpp>
#include <graft/io/atomic_file.hpp>
#include <graft/io/file.hpp>

namespace graft {

/// An array of float32 or float64, in either order, as the backend's compute type.
template <Backend B>
Tensor<B> load_npy(B& backend, const std::filesystem::path& path) {
    const File checked{path};  // for its messages
    std::ifstream stream{path, std::ios::binary};
    const auto file = [&] {
        try {
            stream.exceptions(std::ios::failbit);  // xtensor would take a file that is cut short
            return xt::detail::load_npy_file(stream);
        } catch (const std::exception& error) {
            fail(path, " is not a whole .npy file: ", error.what());
        }
    }();
    const std::vector<Index> extents(file.m_shape.begin(), file.m_shape.end());
    const Shape shape{extents};
    const auto read = [&]<class T>(T) {
        const auto order = file.m_fortran_order ? xt::layout_type::column_major : xt::layout_type::row_major;
        const auto values = xt::adapt<xt::layout_type::dynamic>(reinterpret_cast<const T*>(file.m_buffer), shape.size(),
                                                                xt::no_ownership{}, file.m_shape, order);
        return tabulate(backend, shape, [next = values.begin()](Index) mutable { return *next++; });
    };
    if (file.m_typestring == "<f4") return read(float{});
    if (file.m_typestring == "<f8") return read(double{});
    fail(path, " holds values of the type ", file.m_typestring, ", not float32 or float64");
}

/// As float32, or as float64 from a backend that computes in it. The file appears whole or not at all.
template <Backend B, Real T>
void save_npy(const std::filesystem::path& path, const Tensor<B, T>& tensor) {
    const std::vector values = values_as<typename B::Accum>(tensor).to_vector();
    const std::vector<std::size_t> extents(tensor.shape().extents().begin(), tensor.shape().extents().end());
    write_file(path, xt::dump_npy(xt::adapt(values, extents)));
}

}  // namespace graft
