// A 4-bit frozen layer with a trainable DoRA adapter, fitted to random targets.
#include <graft/graft.hpp>
using namespace graft;

int main() {
    Cpu<> cpu;  // owns threads and memory; Cpu<float>
    Rng rng{42};
    Tensor<> w = randn(cpu, {512, 256}, rng);  // [out, in]; Tensor<Cpu<float>>
    Tensor<> x = randn(cpu, {32, 256}, rng), target = randn(cpu, {32, 512}, rng);

    Adapted<Linear<NF4>, DoRA<64>> layer{Linear<NF4>{w}, {.alpha = 16}, rng};
    AdamW optimizer{parameters(layer), {.lr = 1e-2f}};
    for (int step = 0; step < 100; ++step) {
        auto loss = mse(layer(x), target);
        loss.backward();
        optimizer.step();  // also clears the gradients
        std::printf("%f\n", loss.item());
    }
}
