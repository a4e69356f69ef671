#include "out_folder.hpp"

#include <algorithm>
#include <array>

#include <sys/file.h>

#include <graft/io/peft_save.hpp>
#include <graft/io/save_model.hpp>

#include "metrics.hpp"
#include "run_identity.hpp"
#include "strings.hpp"

namespace graft::cli {
namespace {

constexpr auto result_files = std::to_array<std::string_view>(
    {adapter_config_file, adapter_weights_file, "adapter_model.bin", "config.json", weights_file});
/// The checkpoint is what makes the others a run's own, so it is written first and removed last.
constexpr std::array side_files{settings_file, metrics_file, events_file, curve_file, checkpoint_file};

constexpr std::string_view staging_folder = "graft-unfinished-model";

/// With paths that mean the same from any folder. A hub id stays as it is.
Settings with_absolute_paths(Settings settings) {
    for (std::string* path : {&settings.model, &settings.data, &settings.adapter, &settings.eval_data, &settings.out}) {
        if (path_exists(*path)) *path = std::filesystem::absolute(*path);
    }
    return settings;
}

/// AtomicFile writes NAME as NAME.NUMBER.tmp.
bool is_our_temporary(const std::filesystem::path& file) {
    const std::string number = file.stem().extension();
    const std::string name = file.stem().stem();
    return file.extension() == ".tmp" && !number.empty() && parse_count(number.substr(1)) &&
           std::ranges::count(result_files, name) + std::ranges::count(side_files, name) > 0;
}

void remove_file(const std::filesystem::path& path) {
    if (::unlink(path.c_str()) != 0 && errno != ENOENT) fail_on_file("remove", path);
}

}  // namespace

OutFolder::OutFolder(const Settings& settings)
    : path_(settings.out), resume_(settings.resume), whole_model_(!settings.has_adapters()) {
    lock();
    holds_source_ = trains_in_place(settings);
    require_no_other_work();
    remove_temporary_files();
    const AtomicFile proof_of_writing{path_ / settings_file};

    const Settings recorded = with_absolute_paths(settings);
    model_ = recorded.model;
    record_ = to_config_file(recorded);
}

void OutFolder::lock() {
    const bool existed = path_exists(path_);
    require(!existed || std::filesystem::is_directory(path_), "--out ", path_, " is a file, not a folder");
    create_folder(path_);
    lock_.reset(::opendir(path_.c_str()));
    if (!lock_) fail_on_file("open", path_);
    // Any other failure means a file system without locks, which is no reason to refuse.
    require(::flock(::dirfd(lock_.get()), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK, "--out ", path_,
            " is in use by another training run");
    if (!existed) lock_.get_deleter().made = path_;
}

std::optional<Checkpoint> OutFolder::open_checkpoint() const {
    if (!path_exists(path_ / checkpoint_file)) return std::nullopt;
    return Checkpoint{path_ / checkpoint_file};
}

void OutFolder::require_no_other_work() const {
    const std::optional<Checkpoint> checkpoint = open_checkpoint();
    if (checkpoint && resume_) return;
    require(!checkpoint || !checkpoint->has_state(), "--out ", path_,
            " already holds an unfinished run; carry it on with --resume, choose another folder, or delete ",
            checkpoint_file);
    if (holds_source_) return;

    const auto refuse = [&](std::string_view file) {
        require(!path_exists(path_ / file), "--out ", path_, " already holds ", file,
                "; choose another folder, or name an adapter with --adapter to train it further");
    };
    std::ranges::for_each(result_files, refuse);
    if (whole_model_) std::ranges::for_each(model_text_files, refuse);
    // A run that died before its first checkpoint has left nothing worth keeping.
    if (!checkpoint || is_finished(*checkpoint)) std::ranges::for_each(side_files, refuse);
}

void OutFolder::remove_temporary_files() const {
    for (const auto& entry : std::filesystem::directory_iterator{path_}) {
        if (is_our_temporary(entry.path())) remove_file(entry.path());
        if (entry.path().filename().string().starts_with(staging_folder)) std::filesystem::remove_all(entry.path());
    }
}

std::optional<Checkpoint> OutFolder::checkpoint_to_resume(const RunIdentity& identity) const {
    std::optional<Checkpoint> checkpoint = resume_ ? open_checkpoint() : std::nullopt;
    if (!checkpoint) return std::nullopt;
    const std::string changes = changes_since(checkpoint->run().identity, identity);
    // That is the record of the run which made the adapter that this one is to train further.
    if (!changes.empty() && holds_source_ && is_finished(*checkpoint)) return std::nullopt;
    require(changes.empty(), "cannot resume the run in ", path_, ": ", changes);
    const auto is_here = [&](std::string_view file) { return path_exists(path_ / file); };
    require(!is_finished(*checkpoint) || std::ranges::any_of(result_files, is_here), "the run in ", path_,
            " has finished, but its result is no longer there");
    return checkpoint;
}

void OutFolder::begin(const RunRecord& record) const {
    save_checkpoint(path_ / checkpoint_file, record);
    remove_file(path_ / curve_file);
    if (!holds_source_) write_file(path_ / settings_file, record_);
}

void OutFolder::abandon() const {
    for (const std::string_view file : side_files) {
        if (file != settings_file || !holds_source_) remove_file(path_ / file);
    }
}

void OutFolder::save(const Engine& engine) const {
    // First, since an adapter without its settings would be used on the wrong base.
    write_file(path_ / settings_file, record_);
    if (!whole_model_) return engine.save_adapter(path_, model_);

    // A model is written as a folder of its own, and then moved up, its config last.
    const std::filesystem::path staging = path_ / staging_folder;
    engine.save_model(staging, DType::f32);
    std::vector<std::filesystem::path> files{std::filesystem::directory_iterator{staging}, {}};
    std::partition(files.begin(), files.end(), [](const auto& file) { return file.filename() != "config.json"; });
    for (const std::filesystem::path& file : files) std::filesystem::rename(file, path_ / file.filename());
    std::filesystem::remove(staging);
}

void OutFolder::Release::operator()(DIR* folder) const {
    ::rmdir(made.c_str());
    ::closedir(folder);
}

}  // namespace graft::cli
