// Saving a training run, and carrying it on. A checkpoint is one safetensors file, written whole or not at all.
//
// The step count is the position in the schedule, in a DataOrder and in the dropout masks. The seeds of those are not
// saved: build the model, its adapters and the optimizer as the first time, then restore.
#pragma once

#include <algorithm>
#include <filesystem>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include <graft/adapters/attach.hpp>
#include <graft/io/safetensors.hpp>
#include <graft/io/safetensors_writer.hpp>
#include <graft/optim/optimizer.hpp>
#include <graft/train/checkpoint_record.hpp>

namespace graft {

inline constexpr Index max_checkpoint_record_bytes = Index{16} << 20;

namespace detail {

inline constexpr std::string_view record_key = "record";
inline constexpr std::string_view moments_key = "moments";
inline constexpr std::string_view model_prefix = "model/";

/// Every parameter, and whatever else an adapter holds, such as a frozen factor. What is shared appears once.
template <Module M>
std::vector<NamedParameter<DeviceOf<M>>> checkpoint_tensors(const M& model) {
    std::vector<NamedParameter<DeviceOf<M>>> found = named_parameters(model);
    std::unordered_set<const void*> seen;
    for (const auto& each : found) seen.insert(each.tensor.array().data);
    graft::walk(model, [&](const std::string& path, const AdaptedLayer auto& layer) {
        if (!layer.has_adapter()) return;
        graft::walk(layer.adapter(), [&](const std::string& name, const WideTensor<DeviceOf<M>>& tensor) {
            if (!seen.insert(tensor.array().data).second) return;
            found.push_back({message(path, path.empty() ? "" : ".", name), tensor});
        });
    });
    for (auto& each : found) each.name.insert(0, model_prefix);
    return found;
}

template <Module M>
std::vector<std::string> parameter_names(const M& model) {
    std::vector<std::string> names;
    for (const auto& each : named_parameters(model)) names.push_back(each.name);
    return names;
}

template <AnyTensor T>
TensorInfo stored_form(const T& tensor) {
    using Value = typename T::Value;
    const auto extents = tensor.shape().extents();
    return {std::same_as<Value, std::byte> ? DType::u8
            : std::same_as<Value, double>  ? DType::f64
                                           : DType::f32,
            {extents.begin(), extents.end()}};
}

/// Calls use(first byte, piece) for consecutive pieces of a tensor, each small enough to copy to the host.
template <AnyTensor T, std::invocable<Index, const T&> Use>
void for_pieces(const T& tensor, Use use) {
    constexpr Index value_bytes = sizeof(typename T::Value);
    constexpr Index piece = (Index{4} << 20) / value_bytes;
    const T flat = tensor.detached_reshape({tensor.size()});
    for (Index first = 0; first < flat.size(); first += piece) {
        use(first * value_bytes, flat.detached_slice(Axis::cols, first, std::min(piece, flat.size() - first)));
    }
}

/// `write_tensors` gives the bytes of `entries`. The record follows them.
template <std::invocable<SafetensorsWriter&> Write>
void write_checkpoint(const std::filesystem::path& path, const CheckpointRecord& record,
                      std::vector<SafetensorsWriter::Entry> entries, Write write_tensors) {
    const std::string text = write_record(record);
    require(std::ssize(text) <= max_checkpoint_record_bytes, path, ": a record of ", text.size(),
            " bytes is over the limit of ", max_checkpoint_record_bytes);
    entries.push_back({std::string{record_key}, DType::u8, {std::ssize(text)}});
    SafetensorsWriter file{path, entries};
    write_tensors(file);
    file.write(std::as_bytes(std::span{text}));
    file.commit();
}

}  // namespace detail

/// Call it between steps, with the optimizer of the model's parameters. An older file stays until the new is whole.
template <Module M, UpdateRule Rule>
void save_checkpoint(const std::filesystem::path& path, const M& model, const Optimizer<DeviceOf<M>, Rule>& optimizer,
                     const RunRecord& run = {}) {
    const auto tensors = detail::checkpoint_tensors(model);
    std::vector<SafetensorsWriter::Entry> entries;
    const auto declare = [&](std::string_view name, const TensorInfo& info) {
        entries.push_back({std::string{name}, info.dtype, info.shape});
    };
    for (const auto& each : tensors) declare(each.name, detail::stored_form(each.tensor));
    declare(detail::moments_key, detail::stored_form(optimizer.moments()));

    const detail::OptimizerRecord state{optimizer.state(), detail::parameter_names(model)};
    detail::write_checkpoint(path, {run, state}, std::move(entries), [&](SafetensorsWriter& file) {
        const auto write = [&](Index, const auto& piece) {
            const auto values = piece.to_vector();
            file.write(std::as_bytes(std::span{values}));
        };
        for (const auto& each : tensors) detail::for_pieces(each.tensor, write);
        detail::for_pieces(optimizer.moments(), write);
    });
}

/// The record alone, for a run that has no state worth keeping: one that has just begun, or has ended.
inline void save_checkpoint(const std::filesystem::path& path, const RunRecord& run) {
    detail::write_checkpoint(path, {run}, {}, [](SafetensorsWriter&) {});
}

/// An open checkpoint. It goes on reading the same file even after a newer one has taken its name.
class Checkpoint {
public:
    explicit Checkpoint(const std::filesystem::path& path) : file_(path), record_(read_record(file_)) {}

    const RunRecord& run() const { return record_.run; }
    /// Whether there is more than the record.
    bool has_state() const { return record_.optimizer.has_value(); }
    /// The steps that the saved optimizer had taken.
    Index steps() const { return has_state() ? record_.optimizer->state.steps : 0; }

    void require_same_run(const RunIdentity& identity) const {
        const std::string changes = differences(run().identity, identity);
        require(changes.empty(), file_.path(), " belongs to another run: ", changes);
    }

    /// Overwrites the model's trained tensors and the optimizer, once all of them are known to fit.
    template <Module M, UpdateRule Rule>
    void restore(M& model, Optimizer<DeviceOf<M>, Rule>& optimizer) const {
        require(has_state(), file_.path(), " holds only the record of a run, and no tensors");
        const auto tensors = detail::checkpoint_tensors(model);
        for (const auto& each : tensors) require_tensor(each.name, detail::stored_form(each.tensor));
        require(file_.names().size() == tensors.size() + 2 &&
                    record_.optimizer->parameters == detail::parameter_names(model),
                file_.path(), " was saved from a model that trains other tensors than this one");
        require_tensor(detail::moments_key, detail::stored_form(optimizer.moments()));

        for (const auto& each : tensors) fill(each.name, each.tensor);
        fill(detail::moments_key, optimizer.moments());
        optimizer.zero_grad();
        optimizer.restore(record_.optimizer->state);
    }

private:
    static detail::CheckpointRecord read_record(const Safetensors& file) {
        const TensorInfo* const info = file.find(detail::record_key);
        require(info != nullptr, file.path(), " is not a checkpoint: it has no record");
        require(info->bytes() <= max_checkpoint_record_bytes, file.path(), ": its record of ", info->bytes(),
                " bytes is over the limit of ", max_checkpoint_record_bytes);
        std::string text(info->bytes(), '\0');
        file.read_bytes(detail::record_key, 0, std::as_writable_bytes(std::span{text}));
        const nlohmann::json json = parse_json(text, file.path().string());
        return detail::read_record({json, file.path().string()});
    }

    void require_tensor(std::string_view name, const TensorInfo& wanted) const {
        const TensorInfo* const stored = file_.find(name);
        require(stored != nullptr, file_.path(), " has no tensor ", name);
        require(*stored == wanted, file_.path(), ": tensor ", name, " is ", *stored, ", but this run needs ", wanted);
    }

    template <AnyTensor T>
    void fill(std::string_view name, const T& tensor) const {
        tensor.write();  // the pieces lie outside the graph, so their writes would not count as a parameter's
        detail::for_pieces(tensor, [&](Index first_byte, const T& piece) {
            std::vector<typename T::Value> values(piece.size());
            file_.read_bytes(name, first_byte, std::as_writable_bytes(std::span{values}));
            piece.assign(values);
        });
    }

    Safetensors file_;
    detail::CheckpointRecord record_;
};

}  // namespace graft
