#include <limits>

#include <graft/train/checkpoint.hpp>
#include <graft/train/fingerprint.hpp>

#include "models/tiny.hpp"
#include "support/errors.hpp"
#include "support/full_disk.hpp"
#include "support/temp_folder.hpp"

namespace graft::test::checkpoints {

struct Run {
    Run(AnyDecoder built, MomentType moments)
        : model(std::move(built)),
          trainer(model,
                  {.optimizer = {.lr = 0.01, .schedule = {Schedule::Decay::cosine, 2, 10}, .moments = moments}}) {}

    void take(int steps) {
        while (steps-- > 0) trainer.step(tiny_examples());
    }

    AnyDecoder model;
    Trainer<AnyDecoder> trainer;
};

/// Adapters with dropout, and tensors that are trained in full.
Run mixed_run(Cpu<>& cpu, MomentType moments = MomentType::full) {
    AnyDecoder model = dropping_llama(cpu);
    unfreeze(model, {"norm", "o_proj"});
    return {std::move(model), moments};
}

TEST_CASE("ten steps equal four, a checkpoint and six, bit for bit") {
    for (const MomentType moments : {MomentType::full, MomentType::int8}) {
        const TempFolder folder;
        Cpu<> first, second;
        Run unbroken = mixed_run(first, moments);
        unbroken.take(4);
        const RunRecord record{
            {{"seed", "7"}}, {.max_tokens = 40, .recomputed_blocks = 2, .offloaded_blocks = 1}, {{"note", 5}}};
        save_checkpoint(folder / "saved", unbroken.model, unbroken.trainer.optimizer(), record);
        unbroken.take(6);

        Run resumed = mixed_run(second, moments);
        resumed.take(1);  // nothing of this may remain
        const Checkpoint checkpoint{folder / "saved"};
        checkpoint.restore(resumed.model, resumed.trainer.optimizer());
        resumed.take(6);
        CHECK(trained_values(resumed.model) == trained_values(unbroken.model));
        CHECK(checkpoint.steps() == 4);
        CHECK(checkpoint.run().plan == record.plan);
        CHECK(checkpoint.run().notes == record.notes);
        checkpoint.require_same_run(record.identity);
        CHECK_FAILS(checkpoint.require_same_run({{"lr", "1"}}), "lr was not set and is 1; seed was 7 and is not set");
    }
}

struct Wide {
    Adapted<Linear<>, LoRA<2>> layer;
    Tensor<> large;
    void visit(auto&& member) {
        member("layer", layer);
        member("large", large);
    }
};

TEST_CASE("a checkpoint holds a frozen factor, a tensor of several pieces, and a step that was skipped") {
    const TempFolder folder;
    Cpu<> cpu;
    const auto make = [&](std::uint64_t seed) {
        Rng rng{seed};
        Wide model{{Linear<>{randn(cpu, {3, 5}, rng)}, {}, rng}, parameter(uniform(cpu, {1031, 1021}, rng, -1, 1))};
        walk(model, [](const std::string& path, Tensor<>& tensor) {
            if (path.ends_with("lora_A.weight")) tensor = tensor.detach();
        });
        return model;
    };
    const auto factor = [](const Wide& model) { return model.layer.adapter().low_rank().a.to_vector(); };
    const Wide saved = make(1);
    AdamW optimizer{parameters(saved)};
    for (const double scale : {1.0, std::numeric_limits<double>::quiet_NaN()}) {
        (scale * sum(saved.large * saved.large)).backward();
        optimizer.step();
    }
    save_checkpoint(folder / "saved", saved, optimizer);

    Wide other = make(2);
    AdamW resumed{parameters(other)};
    REQUIRE(parameters(other).size() == 2);
    REQUIRE(factor(other) != factor(saved));
    Checkpoint{folder / "saved"}.restore(other, resumed);
    CHECK(factor(other) == factor(saved));
    CHECK((other.large.to_vector() == saved.large.to_vector()));
    CHECK((resumed.moments().to_vector() == optimizer.moments().to_vector()));
    CHECK(resumed.state().skipped_in_a_row == 1);
}

TEST_CASE("a checkpoint that does not fit changes nothing, and one that cannot be written keeps the last") {
    const TempFolder folder;
    const auto path = folder / "saved";
    Cpu<> cpu;
    Run run = mixed_run(cpu);
    run.take(2);
    save_checkpoint(path, run.model, run.trainer.optimizer());
    const std::string whole = read_file(path);

    Run fewer{dropping_llama(cpu), MomentType::full};
    CHECK_FAILS(Checkpoint{path}.restore(fewer.model, fewer.trainer.optimizer()), "trains other tensors");
    Run narrow = mixed_run(cpu, MomentType::int8);
    const std::vector<float> before = trained_values(narrow.model);
    CHECK_FAILS(Checkpoint{path}.restore(narrow.model, narrow.trainer.optimizer()), "tensor moments");
    CHECK(trained_values(narrow.model) == before);

    const auto on_full_disk = [&] {
        const FullDisk disk{1000};
        save_checkpoint(path, narrow.model, narrow.trainer.optimizer());
    };
    CHECK_FAILS_SYSTEM(on_full_disk(), "cannot write");
    CHECK(read_file(path) == whole);
    CHECK(folder.entries() == 1);

    CHECK_FAILS(Checkpoint{folder.write("cut", whole.substr(0, whole.size() - 1))}, "truncated");
    CHECK_FAILS(Checkpoint{peer_file("expected.safetensors")}, "not a checkpoint");
    std::string newer = whole;
    newer.replace(newer.rfind("\"version\":1"), 11, "\"version\":9");
    CHECK_FAILS(Checkpoint{folder.write("newer", newer)}, "version 9");
    CHECK_FAILS(save_checkpoint(path, {.notes = std::string(max_checkpoint_record_bytes, 'x')}), "over the limit");
    save_checkpoint(path, {});
    CHECK_FAILS(Checkpoint{path}.restore(run.model, run.trainer.optimizer()), "only the record");
}

TEST_CASE("a fingerprint follows bytes, their order and where they are split") {
    const auto of = [](std::string_view first, std::string_view second) {
        Fingerprint fingerprint;
        fingerprint.add(first);
        fingerprint.add(second);
        return fingerprint.string();
    };
    CHECK(of("ab", "c") != of("a", "bc"));
    CHECK(of("ab", "c") != of("c", "ab"));
    CHECK(of("123456789", "") != of("123456780", ""));
}

}  // namespace graft::test::checkpoints
