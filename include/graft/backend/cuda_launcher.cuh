// The kernels that Products launches on a real GPU.
#pragma once

#include <graft/backend/cuda_blas.cuh>
#include <graft/backend/cuda_products.hpp>
#include <graft/kernels/cuda/codec.cuh>
#include <graft/kernels/cuda/elementwise.cuh>
#include <graft/kernels/cuda/thin_product.cuh>

namespace graft::gpu {

template <Value T>
struct ProductLauncher {
    using Codec = gpu::Codec<T>;

    void map(auto function, auto out, auto... inputs) const { gpu::map(stream, function, out, inputs...); }
    void decode(View<T> out, const Codec& weight) const { weight.decode(stream, out, nullptr); }
    void multiply(auto out, auto a, auto b, const ProductOptions& options, ResultScales scales) {
        blas.multiply(out, a, b, options, scales);
    }
    void project_few_rows(View<T> out, View<const T> in, const ProjectionPart<Codec, T, float>& part) const {
        part.weight.project_few_rows(stream, out, in, {part.low, part.factor, static_cast<float>(part.scale)});
    }
    void dropout(auto out, auto in, const RowDropout& rows, bool accumulate) const {
        gpu::dropout(stream, out, in, rows, accumulate);
    }
    void expand(const Expansion& job) const { gpu::expand(stream, job); }
    void thin_products(const ThinJobs& jobs) const { gpu::thin_products(stream, jobs); }
    void norm_growth(float* out, View<float> partials, const Codec& weight, View<const float> a, View<const float> b,
                     float scale) const {
        weight.norm_growth(stream, {out, partials}, a, b, scale);
    }
    void bound(float* largest, const Codec& weight) const { weight.bound(stream, largest); }
    void round_weights(View<fp8> out, const Codec& weight, const float* largest, bool transposed) const {
        weight.round(stream, out, largest, transposed);
    }
    void round_rows(const RoundedRows& out, View<const T> in) const { gpu::round_rows(stream, out, in); }

    Stream stream;
    Blas blas;
};

}  // namespace graft::gpu
