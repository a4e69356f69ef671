// Saving a whole model as a transformers folder, with its adapters folded in, one tensor at a time.
#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <graft/adapters/adapted.hpp>
#include <graft/io/checkpoint_weights.hpp>
#include <graft/io/download.hpp>
#include <graft/io/encoder_classes.hpp>
#include <graft/io/model_config.hpp>
#include <graft/io/model_writer.hpp>
#include <graft/nn/unfreeze.hpp>

namespace graft {

struct SaveModelOptions {
    DType dtype = DType::f32;  // or bf16 or f16, whose rounding can be as large as the fine-tune
    /// Fields of config.json to replace. A classifier's labels are written without it.
    nlohmann::json config = nlohmann::json::object();
};

/// Norms over all the weights. Both are 0 for f32, which loses nothing.
struct Rounding {
    double error = 0;      // of what narrowing changed
    double fine_tune = 0;  // of what adapters and training changed

    /// Infinite if weights were rounded and none was tuned.
    double relative() const { return error == 0 ? 0 : error / fine_tune; }
};

namespace detail {

template <Backend B>
struct OutgoingTensor {
    std::string name;
    Shape shape;
    std::function<WideTensor<B>()> values;  // none for a weight that fine-tuning left alone
    const Weight<B>* weight = nullptr;      // before any adapter; null for a vector
    bool adapted = false;
    bool trained = false;
};

/// A plain model's tensors, in the order of the walk. A weight that is still tied to an earlier one is left out.
template <Module M, Backend B = DeviceOf<M>>
std::vector<OutgoingTensor<B>> outgoing_tensors(const M& model, DType dtype) {
    std::map<const Weight<B>*, std::function<WideTensor<B>()>> merges;
    std::set<const void*> folded;
    graft::walk(model, [&]<AdaptedLayer L>(const std::string& path, const L& layer) {
        if (!layer.has_adapter()) return;
        if constexpr (L::described) {
            require(!layer.merged(), "save_model: ", path, " is merged; unmerge it first");
            merges[&layer.base().weight] = [&layer] { return layer.merged_weight(); };
            graft::walk(layer.adapter(), [&](const std::string&, const Freezable auto& own) { folded.insert(&own); });
        } else {
            fail("save_model: the adapter on ", path, " cannot be folded into a weight");
        }
    });

    std::vector<OutgoingTensor<B>> found;
    std::set<const void*> written;
    graft::walk(model, [&]<Freezable T>(const std::string& path, const T& member) {
        if (folded.contains(&member)) return;
        OutgoingTensor<B> tensor{without_base_layer(path), member.shape(), {}, nullptr, false, member.is_parameter()};
        if constexpr (AnyWeight<T>) {
            tensor.weight = &member;
            tensor.adapted = merges.contains(&member);
            if (!tensor.adapted && !written.insert(member.array().data).second) return;
            if (tensor.trained) tensor.values = [&member] { return member.trained().detach(); };
            if (tensor.adapted) tensor.values = merges.at(&member);
        } else {
            tensor.values = [&member] { return member.detach(); };
        }
        found.push_back(std::move(tensor));
    });
    // ESM-2's checkpoints bring rotary frequencies of their own, which would not survive rounding to bf16.
    if constexpr (requires { model.config().frequencies; }) {
        if (const std::vector<float> own = model.config().frequencies; !own.empty() && dtype != DType::bf16) {
            const Shape shape{std::ssize(own)};
            found.push_back({"esm.rotary_emb.inv_freq", shape, [&model, own, shape] {
                                 return values_as<typename B::Accum>(upload(model.backend(), shape, own));
                             }});
        }
    }
    return found;
}

/// The first embedding and the head that transformers could tie it to, if both are among the tensors.
template <Backend B>
std::optional<std::pair<std::string, std::string>> untied_pair(const std::vector<OutgoingTensor<B>>& tensors) {
    const auto is = [](const OutgoingTensor<B>& each, Layout layout) {
        return each.weight != nullptr && each.weight->layout() == layout;
    };
    const auto table = std::ranges::find_if(tensors, [&](const auto& each) { return is(each, Layout::embedding); });
    const auto head =
        std::find_if(tensors.rbegin(), tensors.rend(), [&](const auto& each) { return is(each, Layout::linear); });
    if (table == tensors.end() || head == tensors.rend() || head->shape != table->shape) return std::nullopt;
    // A block's last projection may have that shape by chance. Only a block's path has a number in it.
    if (head->name.find_first_of("0123456789") != std::string::npos) return std::nullopt;
    return std::pair{table->name, head->name};
}

/// Sums the squares of what fine-tuning changed. Where a trained tensor started, only the source's files remember.
template <Backend B>
class FineTuneSize {
public:
    FineTuneSize(const ModelConfig& source, std::optional<std::pair<std::string, std::string>> untied)
        : source_(source), untied_(std::move(untied)) {}

    double norm() const { return std::sqrt(squares_); }

    void add(const OutgoingTensor<B>& tensor, const WideTensor<B>& values) {
        if (!tensor.trained && !tensor.adapted) return;
        const bool in_files = tensor.trained && open_original(tensor);
        const WideTensor<B> base = tensor.trained ? WideTensor<B>{} : tensor.weight->decode();
        download_in_pieces<B>(values, false, [&](Index first, std::span<const float> now) {
            std::vector<float> before(now.size());  // a new head starts from nothing
            if (in_files) files_->read(tensor.name, first, before);
            if (base) {
                const auto wide = base.detached_slice(Axis::rows, first / base.cols(), std::ssize(now) / base.cols());
                std::ranges::copy(wide.to_vector(), before.begin());
            }
            for (std::size_t i = 0; i < now.size(); ++i) squares_ += std::pow(now[i] - before[i], 2);
        });
    }

private:
    bool open_original(const OutgoingTensor<B>& tensor) {
        if (!files_) open_files();
        const TensorInfo* const info = files_->find(tensor.name);
        if (info == nullptr) return false;
        // A classifier with other labels is a new head too. Four-bit codes are stored as one column, of another size.
        if (info->size() != tensor.shape.size() && (info->shape.size() != 2 || info->shape[1] != 1)) return false;
        files_->open(tensor.name, tensor.shape);
        return true;
    }

    void open_files() {
        CheckpointWeights& files = files_.emplace(source_.folder());
        files.transpose_where([this](std::string_view name) { return source_.stores_transposed(name); });
        if (untied_) files.allow_ending(untied_->second, untied_->first);
        files.also_try([](const std::string& name) { return name.substr(name.find('.') + 1); });
        files.allow_ending("LayerNorm.weight", "LayerNorm.gamma");
        files.allow_ending("LayerNorm.bias", "LayerNorm.beta");
    }

    const ModelConfig& source_;
    std::optional<std::pair<std::string, std::string>> untied_;
    std::optional<CheckpointWeights> files_;
    double squares_ = 0;
};

}  // namespace detail

/// Writes what the model now computes as plain dense weights, with the config and tokenizer of `source`, the folder
/// that it was loaded from. `out` must be absent or empty, and appears whole or not at all.
template <Module M>
Rounding save_model(const M& model, const std::filesystem::path& source, const std::filesystem::path& out,
                    const SaveModelOptions& options = {}) {
    using B = DeviceOf<M>;
    const ModelConfig file{source};
    const auto tensors = detail::outgoing_tensors(model, options.dtype);
    const auto untied = detail::untied_pair(tensors);
    nlohmann::json config = file.root().json();
    if constexpr (requires { classifier_json(model.config()); }) config.update(classifier_json(model.config()));
    config.update(options.config);
    if (untied) config["tie_word_embeddings"] = false;

    std::vector<SafetensorsWriter::Entry> entries;
    for (const auto& tensor : tensors) {
        const auto extents = tensor.shape.extents();
        entries.push_back({tensor.name, options.dtype, {extents.begin(), extents.end()}});
        if (file.stores_transposed(tensor.name)) std::ranges::reverse(entries.back().shape);
    }

    ModelWriter writer{source, out, std::move(config), options.dtype, entries};
    detail::FineTuneSize<B> fine_tune{file, untied};
    for (const auto& tensor : tensors) {
        const bool transposed = file.stores_transposed(tensor.name);
        const auto write = [&](Index, std::span<const float> piece) { writer.write(tensor.name, piece); };
        if (!tensor.values) {
            detail::download_in_pieces(*tensor.weight, transposed, write);
            continue;
        }
        const WideTensor<B> values = tensor.values();
        if (options.dtype != DType::f32) fine_tune.add(tensor, values);
        detail::download_in_pieces<B>(values, transposed, write);
    }
    writer.commit();
    return {writer.rounding_error(), fine_tune.norm()};
}

}  // namespace graft
