#include "out_folder.hpp"

#include <sys/file.h>

#include <graft/io/peft_save.hpp>

namespace graft::cli {
namespace {

/// With paths that mean the same from any folder. A hub id stays as it is.
Settings with_absolute_paths(Settings settings) {
    for (std::string* path : {&settings.model, &settings.data, &settings.adapter, &settings.eval_data, &settings.out}) {
        if (path_exists(*path)) *path = std::filesystem::absolute(*path);
    }
    return settings;
}

}  // namespace

OutFolder::OutFolder(const Settings& settings) : path_(settings.out) {
    const bool existed = path_exists(path_);
    require(!existed || std::filesystem::is_directory(path_), "--out ", path_, " is a file, not a folder");
    create_folder(path_);
    lock_ = {::opendir(path_.c_str()), Release{existed ? "" : path_}};
    if (!lock_) fail_on_file("open", path_);
    // Any other failure means a file system without locks, which is no reason to refuse.
    require(::flock(::dirfd(lock_.get()), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK, "--out ", path_,
            " is in use by another training run");

    holds_source_ = !settings.adapter.empty() && std::filesystem::equivalent(settings.adapter, path_);
    for (const std::string_view file : std::initializer_list<std::string_view>{
             adapter_config_file, adapter_weights_file, "adapter_model.bin", settings_file, "config.json"}) {
        require(holds_source_ || !path_exists(path_ / file), "--out ", path_, " already holds ", file,
                "; choose another folder, or name an adapter with --adapter to train it further");
    }
    const AtomicFile proof_of_writing{path_ / settings_file};

    const Settings recorded = with_absolute_paths(settings);
    model_ = recorded.model;
    record_ = to_config_file(recorded);
}

void OutFolder::save(const Engine& engine) const {
    engine.save_adapter(path_, model_);
    write_file(path_ / settings_file, record_);
}

void OutFolder::Release::operator()(DIR* folder) const {
    ::rmdir(made.c_str());
    ::closedir(folder);
}

}  // namespace graft::cli
