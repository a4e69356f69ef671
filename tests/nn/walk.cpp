#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "adapters/network.hpp"

namespace graft::test {

TEST_CASE("parameters have PEFT's names, and what is shared counts once") {
    Cpu<> cpu;
    Rng rng{1};
    SmallNetwork network{cpu, rng};
    attach(network, {.rank = 2, .method = Method::dora}, {"embed", "1.down_proj"}, rng);
    network.blocks[0].norm.weight = network.blocks[1].norm.weight = parameter(network.blocks[0].norm.weight);

    std::string names;
    for (const auto& each : named_parameters(network)) names += each.name + " ";
    CHECK(
        names ==
        "embed.lora_embedding_A embed.lora_embedding_B embed.lora_magnitude_vector blocks.0.norm.weight "
        "blocks.1.down_proj.lora_A.weight blocks.1.down_proj.lora_B.weight blocks.1.down_proj.lora_magnitude_vector ");
    const ParameterCount count = count_parameters(network);
    CHECK(count.trainable == (2 * (17 + 12) + 12) + 12 + (2 * (21 + 12) + 12));
    CHECK(count.frozen == 17 * 12 + 6 * 21 * 12);
}

}  // namespace graft::test
