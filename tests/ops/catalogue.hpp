// Every op, with each of its branches and with awkward shapes. The oracle, finite differences and the comparison of
// backends all walk this one list. It includes neither Eigen nor xtensor, so a .cu file can too.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "ops/cases.hpp"

namespace graft::test {
namespace cases {

using enum Role;

inline constexpr std::array roles{absent, frozen, trained};
inline constexpr std::array storages{Kind::f32, Kind::bf16, Kind::nf4, Kind::fp4};
inline constexpr Pending all_trained{trained, trained, trained};

/// No multiple of any vector's width; and large enough for three threads to share.
inline const Shape small{5, 38};
inline const Shape large{151, 334};

inline std::vector<Pending> every_pending() {
    std::vector<Pending> all;
    for (const Role raw : {frozen, trained}) {
        for (const Role gain : roles) {
            for (const Role bias : roles) all.push_back({raw, gain, bias});
        }
    }
    return all;
}

void basic_ops(auto& add) {
    for (int op = 0; op <= static_cast<int>(Arithmetic::Op::slice_cols); ++op) {
        const auto kind = static_cast<Arithmetic::Op>(op);
        for (const Shape& shape : {small, Shape{2, 3, 2}, Shape{13, 4099}}) add("arithmetic", Arithmetic{kind, shape});
        add("arithmetic", Arithmetic{kind, small, frozen, trained});
        add("arithmetic", Arithmetic{kind, small, trained, frozen});
    }
    for (const Axis axis : {Axis::rows, Axis::cols}) {
        for (const Shape& table : {Shape{1, 1}, small, large}) add("gather", Gather{table, axis, 340});
    }
    for (const Shape& x : {Shape{1}, Shape{3, 17}, Shape{2, 5, 9}, Shape{0, 4}, large}) add("linear", Product{x, 53});
    add("linear", Product{small, 7, frozen, trained});
    add("linear", Product{small, 7, trained, frozen});
    for (const Shape& shape : {small, large}) {
        for (const double probability : {0.0, 0.5}) add("dropout", Drop{shape, probability});
    }
}

void fused_ops(auto& add) {
    for (const Pending& pending : every_pending()) {
        for (const Role residual : roles) add("finish", Finish{small, pending, residual});
        for (const bool is_gated : {false, true}) add("activate", Activate{small, pending, Activation::silu, is_gated});
        add("rotary", Rotary{small, pending, 3, 10});
        for (const Role residual : {frozen, trained}) add("norm", AddNorm{small, pending, false, residual, frozen});
    }
    for (const Shape& shape : {Shape{1, 2}, Shape{2, 3, 64}, Shape{0, 6}, large}) {
        add("finish", Finish{shape, all_trained, trained});
        add("rotary", Rotary{shape, all_trained, 1, shape.cols()});
        for (const bool option : {false, true}) {
            add("norm", AddNorm{shape, all_trained, option, trained, trained, trained});
            for (const Activation kind :
                 {Activation::relu, Activation::silu, Activation::gelu, Activation::gelu_tanh, Activation::tanh}) {
                add("activate", Activate{shape, all_trained, kind, option});
            }
        }
    }
    add("rotary", Rotary{small, all_trained, 0, 4});
    for (const Pending& pending : {Pending{absent}, Pending{trained}, all_trained}) {
        for (const auto use : {AddNorm::Use::both, AddNorm::Use::normed, AddNorm::Use::sum}) {
            for (const Role bias : roles) add("norm", AddNorm{small, pending, true, trained, trained, bias, use});
        }
        add("norm", AddNorm{small, pending, false, frozen, trained});
    }
}

void attention_ops(auto& add) {
    for (const AttentionShape& shape : std::vector<AttentionShape>{{1, 1, 1, 1.0},
                                                                   {4, 2, 7, 0.4},
                                                                   {3, 1, 16, 0.25, false},
                                                                   {2, 2, 67, 0.1},
                                                                   {2, 1, 64, 0.125, true, 100},
                                                                   {2, 1, 5, 0.5, true, 2},
                                                                   {6, 3, 10, 2.0, true, 17}}) {
        add("attention", Attention{shape, {0, 0, 1, 6, 6, 23, 23}});
        add("attention", Attention{shape, {0, 49, 262}});
        add("attention with dropout", Attention{shape, {0, 5, 115}, false, 0.3});
        if (shape.causal) add("cached attention", Attention{shape, {0, 1, 3, 120, 121, 122, 175}, true});
    }
}

void losses(auto& add) {
    for (const Index classes : {2, 16, 37, 5003}) add("cross_entropy", Loss{11, classes});
    add("cross_entropy", Loss{.rows = 11, .classes = 37, .spread = 128});
    for (const Kind storage : storages) {
        for (const Index rows : {1, 70}) add("linear_cross_entropy", Loss{rows, 211, 19, storage, 0.25});
    }
    add("linear_cross_entropy in chunks", Loss{131, 100'003, 2, Kind::nf4, 0.25});
}

void layers(auto& add) {
    for (const Kind storage : storages) {
        for (const Shape& x : {Shape{1, 33}, Shape{2, 5, 71}, Shape{0, 8}, large}) {
            add("project", Project{x, {{29, storage}}});
            add("project", Project{x, {{205, storage, 5, trained, trained}}});
        }
        add("embed", Embed{9, 13, {21, storage}});
        add("embed", Embed{160, 77, {333, storage, 3, trained}});
        for (const Layout layout : {Layout::linear, Layout::embedding}) {
            add("dora_gain", DoraGain{9, 9, 2, storage, layout});
            add("dora_gain", DoraGain{531, 517, 19, storage, layout});
        }
    }
    for (const Shape& x : {Shape{2, 19}, Shape{23, 45}, large}) {
        for (const double dropout : {0.0, 0.5}) {
            for (const Role x_role : {frozen, trained}) {
                add("grouped project", Project{x,
                                               {{50, Kind::nf4, 3, trained, absent, dropout},
                                                {7, Kind::f32, 0, absent, trained, dropout},
                                                {33, Kind::bf16, 17, absent, frozen},
                                                {1, Kind::fp4, 1, frozen, absent, dropout, frozen, trained},
                                                {20, Kind::f32, 4, absent, absent, dropout, trained, frozen}},
                                               x_role});
            }
        }
    }
    add("project", Project{small, {{9, Kind::nf4, 2, absent, absent, 0.5, frozen, trained}}, frozen});
}

}  // namespace cases

/// Calls visitor(name, op) for each case. A name ends in the case's place in the list.
void for_each_case(auto visitor) {
    auto add = [&, place = 0](const char* name, const auto& op) mutable { visitor(message(name, " #", place++), op); };
    cases::basic_ops(add);
    cases::fused_ops(add);
    cases::attention_ops(add);
    cases::losses(add);
    cases::layers(add);
}

}  // namespace graft::test
