#include "command.hpp"

#include <exception>

#include "setup.hpp"
#include "verbs.hpp"

namespace graft::cli {
namespace {

void run_call(const Call& call, Console& console) {
    const Settings settings = settle(call, console);
    switch (call.verb) {
        case train: return run_train(settings, console);
        case eval: return run_eval(settings, console);
        case generate: return run_generate(settings, console);
        case predict_rows: return run_predict(settings, console);
        case merge_model: return run_merge(settings, console);
        case export_adapter: return run_export(settings, console);
        case plan_job: return run_plan(settings, console);
        case bench: return run_bench(settings, console);
        case tokenize: return run_tokenize(settings, console);
    }
}

}  // namespace

int run_command(const std::vector<std::string>& arguments, Console& console) {
    try {
        if (const auto call = parse_arguments(arguments, console)) run_call(*call, console);
        return 0;
    } catch (const Error& error) {
        console.note("graft: ", error.what());
        return error.fault() == Fault::input ? 2 : 1;
    } catch (const std::exception& error) {
        console.note("graft: ", error.what());
        return 1;
    }
}

}  // namespace graft::cli
