// graft against what tests/parity/record_encoders.py recorded.
#include "encoders/tiny.hpp"
#include "support/errors.hpp"

namespace graft::test {

TEST_CASE("encoders: hidden states, their means and logits are those of transformers") {
    for (const std::string& name : encoder_names) {
        CAPTURE(name);
        Cpu<> cpu;
        const auto model = load<AnyEncoder>(cpu, encoder_file(name));
        const auto batch = model.backbone.prepare(Batch{labelled_examples()});
        CHECK(relative_distance(model.backbone(batch).to_vector(), encoder_record(name + ".hidden")) < 1e-5);
        CHECK(relative_distance(model.backbone.pooled(batch, Pooling::mean).to_vector(),
                                encoder_record(name + ".mean")) < 1e-5);
        if (!name.ends_with("mlm"))
            CHECK(relative_distance(class_logits(model), encoder_record(name + ".logits")) < 1e-5);
    }
}

TEST_CASE("encoders: PEFT's adapters give PEFT's logits, and train as they do in PEFT") {
    for (const std::string& name : encoder_names) {
        CAPTURE(name);
        Cpu<> cpu;
        auto model = load<AnyEncoder>(cpu, encoder_file(name));
        load_adapter(model, encoder_file(name + "_adapter"));
        CHECK(relative_distance(class_logits(model), encoder_record(name + ".adapted")) < 1e-5);
        CHECK(model.classes().labels[1] == (name.ends_with("mlm") ? "LABEL_1" : "green"));

        Trainer trainer{model, {.batch = 3, .optimizer = {.lr = 2e-3, .clip = 1}}};
        for (const float expected : encoder_record(name + ".losses"))
            CHECK(std::abs(trainer.step(labelled_examples()).loss - expected) < 1e-4);
    }
}

TEST_CASE("encoders: predictions and evaluation follow from transformers' logits") {
    Cpu<> cpu;
    const auto model = load<AnyEncoder>(cpu, encoder_file("esm"));
    const std::vector<float> logits = encoder_record("esm.logits");
    std::vector<Example> examples = labelled_examples();
    for (Example& example : examples) example.class_label.reset();
    const auto predicted = predict(model, examples, 3);
    REQUIRE(predicted.size() == 4);
    CHECK_FAILS(evaluate(model, std::vector{examples[0], labelled_examples()[0]}), "class label on every example");

    double loss = 0;
    for (Index i = 0; i < 4; ++i) {
        const auto row = std::span{logits}.subspan(3 * i, 3);
        const double total = std::exp(row[0]) + std::exp(row[1]) + std::exp(row[2]);
        for (Index k = 0; k < 3; ++k) CHECK(predicted[i][k] == doctest::Approx(std::exp(row[k]) / total));
        // All but the second example are given the class that the model finds likeliest.
        const auto label =
            static_cast<Token>((i == 1 ? std::ranges::min_element(row) : std::ranges::max_element(row)) - row.begin());
        examples[i].class_label = label;
        loss += (std::log(total) - row[label]) / 4;
    }
    const Evaluation result = evaluate(model, examples, 3);
    CHECK(result.accuracy == 0.75);
    CHECK(result.loss == doctest::Approx(loss));
    CHECK(result.targets == 4);
}

}  // namespace graft::test
