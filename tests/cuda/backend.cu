// One file, since each would compile every kernel again. Without a GPU, the program reports that it was skipped.
#define DOCTEST_CONFIG_IMPLEMENT
#include <algorithm>
#include <numeric>

#include <doctest/doctest.h>

#include <graft/cuda.cuh>
#include <graft/models/generate.hpp>
#include <graft/models/transfer.hpp>

#include "cuda/fp8.cuh"
#include "cuda/replay.cuh"
#include "cuda/scenarios.hpp"
#include "support/errors.hpp"

TYPE_TO_STRING(graft::bf16);

namespace graft::test {
namespace {

static_assert(Backend<Cuda<float>> && HasNormGrowth<Cuda<bf16>> && RoundsOperands<Cuda<bf16>>);

template <gpu::Value T>
void check_numbers(const Numbers& actual, const Numbers& expected) {
    // A lone number is a sum whose terms mostly cancel, and has no others to average their rounding with.
    const double tolerance = std::same_as<T, float> ? 1e-4 : expected.size() > 1 ? 1e-2 : 2e-2;
    CHECK(relative_error(actual, expected) < tolerance);
}

template <gpu::Value T>
void check_outcomes(const std::vector<Outcome>& outcomes, const std::vector<Outcome>& reference) {
    REQUIRE(outcomes.size() == reference.size());
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
        INFO(reference[i].name);
        check_numbers<T>(outcomes[i].values, reference[i].values);
        REQUIRE(outcomes[i].gradients.size() == reference[i].gradients.size());
        for (const auto& gradient : reference[i].gradients) {
            INFO("the gradient of ", gradient.first);
            check_numbers<T>(outcomes[i].gradients.at(gradient.first), gradient.second);
        }
    }
}

}  // namespace

TEST_CASE_TEMPLATE("catalogue: every op agrees with the reference", T, float, bf16) {
    Cuda<T> gpu{{.tune = false}};
    for (const Spacing spacing : {Spacing::packed, Spacing::strided}) {
        check_outcomes<T>(run_catalogue(gpu, spacing), reference_outcomes());
    }
}

TEST_CASE_TEMPLATE("aligned: the vector kernels agree with the reference", T, float, bf16) {
    Cuda<T> gpu{{.tune = false}};
    check_outcomes<T>(run_aligned_cases(gpu), reference_aligned_outcomes());
}

#ifdef GRAFT_CUDNN
TEST_CASE("cudnn: its attention agrees with the reference") {
    struct Counting final : AttentionProvider {
        std::shared_ptr<AttentionProvider> cudnn = cudnn_attention();
        int forwards = 0, backwards = 0;

        bool run(const FusedAttention& call) override {
            const bool ran = cudnn->run(call);
            (call.d_out ? backwards : forwards) += ran && call.shape.head_dim == 128 && call.layout.slots > 1;
            return ran;
        }
    };
    const auto provider = std::make_shared<Counting>();
    Cuda<bf16> gpu{{.attention = provider, .tune = false}};
    check_outcomes<bf16>(run_aligned_cases(gpu), reference_aligned_outcomes());

    cudaDeviceProp device{};
    REQUIRE(cudaGetDeviceProperties(&device, 0) == cudaSuccess);
    if (device.major != 9) return;  // other GPUs may lack a kernel for examples of unequal length
    CHECK(provider->forwards == 2);
    CHECK(provider->backwards == 2);
}
#endif

TEST_CASE_TEMPLATE("dropout: the masks are the CPU's", T, float, bf16) {
    Cuda<T> gpu;
    CHECK(dropout_masks(gpu) == reference_dropout_masks());
}

TEST_CASE_TEMPLATE("training: fifty steps follow the CPU's loss", T, float, bf16) {
    Cuda<T> gpu;
    const Numbers expected = reference_losses(50);
    const Numbers losses = SmallTraining{gpu}.losses(50);
    REQUIRE(expected.back() < 0.8 * expected.front());
    for (std::size_t step = 0; step < losses.size(); ++step) {
        INFO("step ", step);
        CHECK(std::abs(losses[step] - expected[step]) < (std::same_as<T, float> ? 1e-3 : 0.02 * expected[step]));
    }
}

TEST_CASE("training: a model learns with 8-bit moments, moves to another backend, and recites what it learned") {
    Cuda<bf16> gpu;
    SmallTraining job{gpu};
    Trainer trainer{job.model, {.optimizer = {.lr = 1e-2, .clip = 1, .moments = MomentType::int8}}};
    for (int step = 0; step < 40; ++step) trainer.step(std::span{job.examples}.first(1));

    Cuda<float> other;
    const std::vector<Token>& ids = job.examples[0].input_ids;
    CHECK(generate(to(other, job.model), std::span{ids}.first(5), {.max_tokens = 4}) ==
          std::vector(ids.begin() + 5, ids.end()));
}

TEST_CASE("graph: replays are further steps") {
    Cuda<bf16> gpu{{.tune = false}};
    const Numbers expected = SmallTraining{gpu}.losses(6);

    Cuda<bf16> other{{.tune = false}};
    SmallTraining job{other};
    AdamW optimizer{parameters(job.model), job.options};
    const DeviceBatch<Cuda<bf16>> batch{other, Batch{job.examples}};
    WideTensor<Cuda<bf16>> loss;
    {
        CudaGraph graph{other, [&] {
                            loss = job.model.loss(batch);
                            loss.backward();
                            optimizer.step();
                        }};
        for (int step = 1; step < 4; ++step) {
            graph.replay();
            CHECK(loss.item() == expected[step]);
        }
        CHECK_FAILS(zeros(other, {1}), "CudaGraph");
        CHECK_FAILS(CudaGraph(other, [] {}), "one CudaGraph");
    }
    const auto waiting_step = [&] {
        loss = job.model.loss(batch);
        loss.item();
        loss.backward();
        optimizer.step();
    };
    CHECK_FAILS(CudaGraph(other, waiting_step), "cannot download");
    CHECK_FAILS(CudaGraph(other, [&] { tensor(other, {1.0}); }), "cannot upload");
    CHECK(job.model.loss(batch).item() == expected[5]);
}

TEST_CASE("memory: encoding fits the stack that a context starts with, which is set aside for every thread") {
    const auto stack_bytes = [](auto* kernel) {
        cudaFuncAttributes attributes{};
        REQUIRE(cudaFuncGetAttributes(&attributes, kernel) == cudaSuccess);
        return attributes.localSizeBytes;
    };
    CHECK(stack_bytes(gpu::encode_kernel<FourBit<NormalFloat4, 4096>>) <= 1024);
    CHECK(stack_bytes(gpu::encode_scales_kernel<NF4>) <= 1024);
}

TEST_CASE("memory: a warm step asks the system for nothing") {
    Cuda<bf16> gpu;
    SmallTraining job{gpu};
    job.losses(2);
    const Index requests = gpu.memory().requests;
    job.losses(2);
    CHECK(gpu.memory().requests == requests);
}

TEST_CASE("memory: a forecast is the peak to the byte, and bounds shorter examples") {
    using Kind = AnyStorage::Kind;
    const DecoderConfig odd{.vocabulary = 101, .hidden = 48, .intermediate = 130, .layers = 3, .heads = 4};
    std::vector<SmallJob> jobs{
        {},
        {.plan = {40, 2, 2}},
        {.storage = {Kind::bf16}, .adapter = AdapterOptions{.rank = 4, .dropout = 0.05}},
        {.config = odd, .storage = {Kind::int8}, .adapter = AdapterOptions{.rank = 5}, .plan = {80, 3, 2}},
        {.config = odd, .storage = {Kind::f32}, .adapter = std::nullopt, .plan = {80, 1}},
#ifdef GRAFT_CUDNN
        {.cudnn = true},
#endif
    };
    if (!lacks_fp8()) jobs.insert(jobs.end(), {{.fp8 = true}, {.storage = {Kind::bf16}, .fp8 = true}});
    const auto real_peak = [](const SmallJob& job) {
        CudaOptions options{.fp8 = job.fp8};
#ifdef GRAFT_CUDNN
        if (job.cudnn) options.attention = cudnn_attention();
#endif
        Cuda<bf16> gpu{options};
        SmallTraining training{gpu, job};
        gpu.reset_peak();  // loading is no part of a step
        training.losses(2);
        return gpu.memory().peak;
    };
    for (SmallJob& job : jobs) {
        INFO("job ", &job - jobs.data());
        job.lengths = {40, 40};
        const Index forecast = forecast_peak(job);
        CHECK(real_peak(job) == forecast);
        job.lengths = {23, 9};
        CHECK(real_peak(job) <= forecast);
    }
}

TEST_CASE("memory: offloading the inputs of blocks lowers the peak, and changes no bit") {
    const auto run = [](Index offloaded) {
        SmallJob job{.plan = {.recomputed_blocks = 5, .offloaded_blocks = offloaded}};
        job.config.layers = 6;
        Cuda<bf16> gpu{{.tune = false}};
        SmallTraining training{gpu, job};
        gpu.reset_peak();
        training.model.loss(Batch{training.examples});  // a graph may be dropped without running
        const Numbers losses = training.losses(3);
        CHECK(gpu.host_link().host.use().live == 0);
        return std::pair{losses, gpu.memory().peak};
    };
    const auto kept = run(0);
    for (const Index offloaded : {3, 5}) {
        const auto moved = run(offloaded);
        CHECK(moved.first == kept.first);
        CHECK(moved.second < kept.second);
    }
}

TEST_CASE("memory: uploads may outrun the staging ring, and rows may have gaps") {
    Cuda<float> gpu;
    constexpr Index cols = gpu::Staging::slots * gpu::Staging::slot_bytes / sizeof(Token) / 2 + 5;
    std::vector<Token> values(3 * cols);
    std::iota(values.begin(), values.end(), 0);
    const auto all = upload(gpu, {3, cols}, values);
    CHECK(std::ranges::equal(all.to_vector(), values));

    const auto column = all.detached_slice(Axis::cols, 1, 1);
    column.assign(std::vector<Token>{-1, -2, -3});
    CHECK(all.detached_slice(Axis::cols, 0, 2).to_vector() == std::vector<Token>{0, -1, cols, -2, 2 * cols, -3});
}

TEST_CASE("memory: values that are read ahead arrive in order, in pieces of any size, and so does a failure") {
    Cuda<float> gpu;
    constexpr Index size = (gpu::Staging::slots + 3) * gpu::Staging::slot_bytes / sizeof(float) + 5;
    std::vector<float> values(size);
    std::iota(values.begin(), values.end(), 0.F);
    const Tensor<Cuda<float>> all{gpu, {size}};
    for (const bool concurrent : {false, true}) {
        const auto read = [&](Index first, std::span<float> out) {
            std::copy_n(&values[first], out.size(), out.begin());
        };
        gpu::ReadAhead ahead = gpu.read_ahead(size, read, concurrent);
        for (Index first = 0, count = 1; first < size; first += count, count *= 7) {
            ahead.upload(all.write().data + first, first, std::min(count, size - first));
        }
        CHECK(std::ranges::equal(all.to_vector(), values));
        std::ranges::reverse(values);
    }
    const auto cut_short = [](Index first, std::span<float>) { require(first == 0, "the file ends"); };
    CHECK_FAILS(gpu.read_ahead(size, cut_short, true).upload(all.write().data, 0, size), "the file ends");
}

TEST_CASE("memory: the caller's pointers and stream are used as they are") {
    const auto stream = gpu::make_stream();
    Cuda<float> owner;
    const Tensor<Cuda<float>> theirs = tensor(owner, {0, 1, 2, 3});
    owner.synchronize();
    Cuda<float> gpu{{.stream = stream.get()}};
    CHECK(gpu.stream() == stream.get());
    // One element on, so that the pointer is not aligned as the pool's are.
    const auto values = parameter_in_place(borrow(gpu, lend(theirs).data + 1, {3}));
    SGD optimizer{std::vector{values}, {.lr = 1}};
    sum(values).backward();
    optimizer.step();
    gpu.synchronize();
    CHECK(numbers(theirs) == Numbers{0, 0, 1, 2});
}

TEST_CASE("refusals: the backend stays usable") {
    Cuda<bf16> gpu;
    CHECK_FAILS_SYSTEM(zeros(gpu, {Index{1} << 44}), "out of memory", "asked for 35184372088832 bytes", "held");
    CHECK_FAILS(attention(zeros(gpu, {1, 3 * 264}), {1, 1, 264, 1.0}, Boundaries{gpu, std::vector{0, 1}}), "up to 256");
    CHECK_FAILS(Cuda<bf16>({.device = 4096}), "no GPU 4096");
    const Tensor<Cuda<bf16>> x = tensor(gpu, {1, 2}, {3, 4});
    CHECK(sum(linear(x, x)).item() == 25);
}

TEST_CASE("refusals: a step whose gradient is not finite changes nothing") {
    Cuda<float> gpu;
    const auto weight = parameter(tensor(gpu, {1, 2}));
    AdamW optimizer{std::vector{weight}};
    sum(weight * tensor(gpu, {1, not_a_number})).backward();
    optimizer.step();
    CHECK(optimizer.state().skipped == 1);
    CHECK(numbers(weight) == Numbers{1, 2});
    CHECK(numbers(weight.grad()) == Numbers{0, 0});
}

}  // namespace graft::test

int main(int count, char** arguments) {
    constexpr int skipped = 77;
    if (const auto problem = graft::cuda_problem()) {
        std::printf("skipped: %s\n", problem->c_str());
        return skipped;
    }
    return doctest::Context{count, arguments}.run();
}
