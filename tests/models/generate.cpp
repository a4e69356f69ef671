#include "models/tiny.hpp"
#include "support/errors.hpp"

namespace graft::test {

TEST_CASE("cached logits equal uncached ones, past the window and as the cache grows") {
    for (const TinyCase& each : {TinyCase{"llama", "dora"}, TinyCase{"mistral", "dora_ends"}}) {
        INFO(each.name());
        Cpu<> cpu;
        Rng rng;
        const AnyDecoder model = each.load(cpu);
        std::vector<Token> ids(300);
        for (Token& id : ids) id = static_cast<Token>(rng.below(model.config().vocabulary));
        const Tensor<> uncached = model.logits(Batch{std::array{Example{ids, ids}}});

        KeyValueCache<Cpu<>> cache;
        for (const Index count : {3, 1, 1, 1, 1, 70, 178, 1, 1, 43}) {
            const Tensor<> next = model.next_logits(std::span{ids}.subspan(cache.length(), count), cache);
            const Tensor<> expected = uncached.detached_slice(Axis::rows, cache.length() - 1, 1);
            CHECK(relative_distance(next.to_vector(), expected.to_vector()) < 1e-5);
        }
        CHECK(cache.length() == std::ssize(ids));
    }
}

TEST_CASE("generation streams its tokens, drops nothing, and ends before a stop token") {
    Cpu<> cpu;
    const AnyDecoder model = dropping_llama(cpu, 0.9);
    const std::vector<Token> prompt{5, 6, 7};
    GenerateOptions options{.max_tokens = 12, .sampling = {.temperature = 1}};
    std::vector<Token> streamed;
    const auto made = generate(model, prompt, options, [&](Token token) { streamed.push_back(token); });
    REQUIRE(made.size() == 12);
    CHECK(streamed == made);
    CHECK(generate(dropping_llama(cpu, 0), prompt, options) == made);

    options.stop = {made[6]};
    CHECK(generate(model, prompt, options) == std::vector(made.begin(), std::ranges::find(made, made[6])));
    CHECK_FAILS(generate(model, {}), "no tokens");
}

namespace {

/// How often each token is drawn from the probabilities 0.1, 0.4, 0.2 and 0.3.
std::vector<double> sampled_shares(const Sampling& options) {
    constexpr int draws = 20'000;
    const std::vector<double> logits{std::log(1), std::log(4), std::log(2), std::log(3)};
    Sampler sample{options};
    std::vector<double> shares(logits.size());
    for (int i = 0; i < draws; ++i) shares[sample(std::span{logits})] += 1.0 / draws;
    return shares;
}

}  // namespace

TEST_CASE("sampling applies the temperature, then top-k, then top-p") {
    const auto near = [](const Sampling& options, const std::vector<double>& expected) {
        return relative_distance(sampled_shares(options), expected) < 0.03;
    };
    CHECK(near({}, {0, 1, 0, 0}));
    CHECK(near({.temperature = 1e-30}, {0, 1, 0, 0}));
    CHECK(near({.temperature = 1}, {0.1, 0.4, 0.2, 0.3}));
    CHECK(near({.temperature = 0.5}, {1. / 30, 16. / 30, 4. / 30, 9. / 30}));
    CHECK(near({.temperature = 1, .top_k = 2}, {0, 4. / 7, 0, 3. / 7}));
    CHECK(near({.temperature = 1, .top_p = 0.75}, {0, 4. / 9, 2. / 9, 3. / 9}));
    CHECK(near({.temperature = 1, .top_k = 3, .top_p = 0.75}, {0, 4. / 7, 0, 3. / 7}));
    CHECK(near({.temperature = 0.5, .top_p = 0.5}, {0, 1, 0, 0}));
    CHECK(sampled_shares({.temperature = 1, .seed = 1}) != sampled_shares({.temperature = 1, .seed = 2}));
}

TEST_CASE("sampling refuses bad options and broken logits") {
    CHECK_FAILS(sampled_shares({.temperature = -1}), "temperature");
    CHECK_FAILS(sampled_shares({.top_k = -1}), "top-k");
    CHECK_FAILS(sampled_shares({.top_p = 0}), "top-p");
    const std::vector<float> broken{1, std::nanf("")};
    CHECK_FAILS(Sampler{Sampling{}}(std::span{broken}), "not finite");
}

}  // namespace graft::test
