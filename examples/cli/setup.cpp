#include "setup.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include <graft/io/peft_config.hpp>
#include <graft/text/date.hpp>

#include "machine.hpp"

namespace graft::cli {
namespace {

constexpr std::array adapter_flags{"method", "rank", "alpha", "dropout", "rslora"};
constexpr std::array lasting_flags{"model", "base",   "no-chat",    "date",   "columns",
                                   "text",  "prompt", "completion", "system", "label"};

/// The model, base storage and prompt format of an adapter. One that PEFT wrote names its model at most.
GivenFlags inherited_flags(const std::filesystem::path& adapter, const PeftConfig& config, Verb verb) {
    GivenFlags flags;
    if (path_exists(adapter / settings_file)) flags = read_flags(adapter / settings_file, verb);
    std::erase_if(flags, [](const auto& flag) { return std::ranges::count(lasting_flags, flag.first) == 0; });
    if (verb == generate && flags.contains("prompt")) flags.emplace("prompt-format", flags.extract("prompt").mapped());
    if (!config.base_model().empty()) flags.emplace("model", Given{config.base_model(), "the adapter's base model"});
    return flags;
}

Settings settle_with_adapter(Call call, Console& console) {
    const std::filesystem::path folder = call.flags.at("adapter").text;
    const PeftConfig config{folder};
    const GivenFlags own = call.flags;
    fill_in(call.flags, inherited_flags(folder, config, call.verb));
    std::string inherited;
    for (const auto& [name, given] : call.flags) {
        if (own.contains(name) || name == "date" || given.text.empty() || given.text == "false") continue;
        const std::string_view quote = given.text.find_first_of(" {") == std::string::npos ? "" : "'";
        inherited += message(" --", name, given.text == "true" ? "" : message(' ', quote, given.text, quote));
    }
    if (!inherited.empty()) console.note("as the adapter was trained:", inherited);

    const Settings asked = parse_settings(call.flags);
    Settings settled = asked;
    settled.adapter_options = config.options();
    for (const char* name : adapter_flags) {
        if (!asked.given.contains(name)) continue;
        require(show_flag(asked, name) == show_flag(settled, name), asked.given.at(name).where, " is ",
                show_flag(asked, name), ", but the adapter in ", folder, " has ", show_flag(settled, name));
    }
    return settled;
}

/// Some chat templates write the date, so a run keeps that of its first day or its tokens would change.
std::string training_date(const Settings& settings) {
    const auto record = std::filesystem::path{settings.out} / settings_file;
    const GivenFlags earlier = settings.resume && path_exists(record) ? read_flags(record, train) : GivenFlags{};
    return earlier.contains("date") ? earlier.at("date").text : today();
}

void settle_device(Settings& settings) {
    if (settings.device != DeviceKind::cpu) {
        const std::optional<std::string> problem = cuda_engine_problem();
        if (problem && settings.device) fail("--device cuda: no CUDA device can be used, as ", *problem);
        settings.device = problem ? DeviceKind::cpu : DeviceKind::cuda;
    }
    const bool on_gpu = settings.device == DeviceKind::cuda;
    require(on_gpu || settings.compute != Compute::bf16, "--compute bf16 needs a GPU; a CPU computes in f32");
    if (!settings.compute) settings.compute = on_gpu ? Compute::bf16 : Compute::f32;
}

std::vector<std::string> adapted_paths(const Engine& engine) {
    std::vector<std::string> paths;
    for (const LayerInfo& layer : engine.layers()) {
        if (layer.adapted) paths.push_back(layer.path);
    }
    return paths;
}

/// The same layers can be named in many ways, so this compares what the names select.
void require_same_targets(const Engine& engine, const Settings& settings) {
    const auto agree = [&](bool condition, const std::string& name) {
        require(condition, settings.given.at("targets").where, " disagrees about ", name, " with the adapter in ",
                settings.adapter, ", which adapts ", list_names(adapted_paths(engine)));
    };
    std::set<std::string> unused{settings.targets.begin(), settings.targets.end()};
    for (const LayerInfo& layer : engine.layers()) {
        const auto names_layer = [&](const std::string& target) { return names_module(target, layer.path); };
        agree(std::ranges::any_of(settings.targets, names_layer) == layer.adapted, layer.path);
        std::erase_if(unused, names_layer);
    }
    for (const std::string& target : unused) agree(false, target);
}

/// A share is rounded up, as in transformers. It spares the last step, or a single step would have a rate of 0.
Index warmup_steps(double warmup, Index steps) {
    return warmup >= 1 ? static_cast<Index>(warmup)
                       : std::min(static_cast<Index>(std::ceil(warmup * steps)), steps - 1);
}

}  // namespace

Settings settle(Call call, Console& console) {
    const Verb verb = call.verb;
    Settings settings = parse_settings(call.flags);
    if (!settings.adapter.empty()) {
        settings = settle_with_adapter(std::move(call), console);
    } else if (verb == train || verb == bench) {
        AdapterOptions& options = settings.adapter_options;
        options = options.settled(dynamic_rank, options.method.value_or(Method::lora));
    }

    for (const Flag& flag : all_flags()) {
        const bool needed = flag.name == "model" || flag.name == "data" || flag.name == "out" ||
                            (flag.name == "prompt" && verb == generate);
        require(!needed || (flag.verbs & verb) == 0 || settings.given.contains(flag.name), "--", flag.name, ' ',
                flag.value, " is needed");
    }
    if (verb == train && settings.date.empty()) settings.date = training_date(settings);
    // A lone word may be a mistyped column.
    const std::string& system = settings.data_options.system;
    if (verb != generate && !system.empty() && system.find_first_of(" {") == std::string::npos) {
        console.note("the system message is the text '", system, "'; a column would be written in braces");
    }
    settle_device(settings);
    return settings;
}

std::unique_ptr<Engine> open_engine(const Settings& settings, ModelFiles& model, Weights weights) {
    if (weights == Weights::stored) model.fetch_weights();
    const auto make_engine = settings.device == DeviceKind::cuda ? make_cuda_engine : make_cpu_engine;
    auto engine = make_engine({.folder = model.folder(),
                               .storage = {settings.base},
                               .random_weights = weights == Weights::random,
                               .threads = static_cast<int>(settings.threads.value_or(allowed_cores())),
                               .seed = static_cast<std::uint64_t>(settings.seed),
                               .compute = settings.compute.value(),
                               .cudnn = !settings.no_cudnn});
    if (!settings.adapter.empty()) {
        engine->load_adapter(settings.adapter);
        if (!settings.targets.empty()) require_same_targets(*engine, settings);
    }
    return engine;
}

void prepare_training(Engine& engine, const Settings& settings, Index steps, Console& console) {
    const AdapterOptions& options = settings.adapter_options;
    if (settings.adapter.empty()) engine.attach(options, settings.targets);
    engine.start_training(
        {.batch = settings.batch,
         .optimizer = {.lr = settings.lr,
                       .weight_decay = settings.weight_decay,
                       .clip = settings.clip,
                       .schedule = {settings.schedule, warmup_steps(settings.warmup, steps), steps}}});

    const std::vector<std::string> paths = adapted_paths(engine);
    const ParameterCount count = engine.parameter_count();
    const auto base = settings.given.find("base");
    console.note("training ", options.method == Method::dora ? "DoRA" : "LoRA", " of rank ", *options.rank,
                 " and alpha ", *options.alpha, " on ", counted(std::ssize(paths), "layer"), ": ", list_names(paths));
    console.note(fmt::format("{} ({:.2f}%) beside {} frozen ones, held {}, on {}",
                             counted(count.trainable, "trainable parameter"),
                             100.0 * count.trainable / (count.trainable + count.frozen), with_commas(count.frozen),
                             base == settings.given.end() ? "as stored" : "as " + base->second.text, engine.device()));
}

nlohmann::json resource_report(const Engine& engine) {
    constexpr double gibibyte = 1 << 30;
    const PeakMemory peak = engine.peak_memory();
    return {{"trainable_parameters", engine.parameter_count().trainable},
            {"peak_gib", peak.allocator_bytes / gibibyte},
            {"footprint_gib", peak.footprint_bytes / gibibyte}};
}

void write_result(const Settings& settings, const nlohmann::json& object, std::string_view text, Console& console) {
    // In ASCII, so that making it harmless changes nothing.
    console.write(message(settings.json ? object.dump(-1, ' ', true) : text, '\n'));
}

}  // namespace graft::cli
