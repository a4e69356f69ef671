#pragma once

#include <vector>

#include "adapters/fixtures.hpp"

namespace graft::test {

/// A user's own model: a frozen embedding, two residual blocks, and a head that is tied to the embedding.
struct SmallNetwork {
    static constexpr Index width = 12;
    static constexpr Index vocabulary = 17;

    struct Block {
        Norm<> norm;
        AnyLinear gate_proj, up_proj, down_proj;

        Tensor<> operator()(const Tensor<>& x) const {
            return finish(project(gated(project(norm(x), gate_proj, up_proj)), down_proj), x);
        }

        void visit(auto&& member) {
            member("norm", norm);
            member("gate_proj", gate_proj);
            member("up_proj", up_proj);
            member("down_proj", down_proj);
        }
    };

    SmallNetwork(Cpu<>& cpu, Rng rng)
        : embed(Embedding<AnyStorage>{randn(cpu, {vocabulary, width}, rng)}), head(embed.base().weight) {
        const auto layer = [&](Index outputs, Index inputs) {
            return AnyLinear{Linear{randn(cpu, {outputs, inputs}, rng, 0.3), {}, every_storage[2]}};
        };
        for (int i = 0; i < 2; ++i) {
            blocks.push_back({{randn(cpu, {width}, rng)}, layer(21, width), layer(21, width), layer(width, 21)});
        }
    }

    void visit(auto&& member) {
        member("embed", embed);
        member("blocks", blocks);
        member("lm_head", head);
    }

    AnyEmbedding embed;
    std::vector<Block> blocks;
    AnyLinear head;
};

}  // namespace graft::test
