#include "class_labels.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "rows.hpp"
#include "strings.hpp"

namespace graft::cli {
namespace {

/// A column of free text is no column of labels.
constexpr std::size_t max_distinct_labels = 100'000;

/// Spreadsheets and pandas write 1 as 1.0.
std::optional<double> as_number(const std::string& label) {
    double value = 0;
    const auto [end, error] = std::from_chars(label.data(), label.data() + label.size(), value);
    return error == std::errc{} && end == label.data() + label.size() ? std::optional{value} : std::nullopt;
}

std::optional<Index> as_whole_number(const std::string& label) {
    const std::optional<double> value = as_number(label);
    return value && std::abs(*value) < 1e15 && *value == std::floor(*value) ? std::optional{static_cast<Index>(*value)}
                                                                            : std::nullopt;
}

std::string canonical(const std::string& label) {
    const std::optional<Index> number = as_whole_number(label);
    return number ? message(*number) : label;
}

std::set<std::string> labels_in(const Settings& settings) {
    std::set<std::string> labels;
    for (const std::string& path : {settings.data, settings.eval_data}) {
        if (path.empty()) continue;
        for (RowReader reader{path, with_labels(settings.data_options)}; const auto row = reader.next();) {
            labels.insert(canonical(std::get<LabelledRow>(row->row).label));
            require(labels.size() <= max_distinct_labels, path, " has more than ", max_distinct_labels,
                    " different labels");
        }
    }
    return labels;
}

}  // namespace

DataOptions with_labels(DataOptions options) {
    if (options.label.empty()) options.label = "label";
    return options;
}

Classes classes_in_data(const Settings& settings, const std::optional<Classes>& trained) {
    const std::set<std::string> labels = labels_in(settings);
    require(labels.size() >= 2, settings.data, ": a classifier needs at least two different labels");
    if (trained) {
        const ClassIndex known{*trained};
        if (std::ranges::all_of(labels, [&](const std::string& label) { return known.find(label).has_value(); }))
            return *trained;
    }

    std::map<std::string, std::string> by_lower_case;
    for (const std::string& label : labels) {
        const std::optional<double> number = as_number(label);
        require(!number || *number == std::floor(*number), settings.data, ": the label ", label,
                " is a fraction, and regression is not supported");
        const auto [other, is_new] = by_lower_case.emplace(lower_case(label), label);
        require(is_new, settings.data, ": the labels '", other->second, "' and '", label,
                "' differ only in letter case; spell them alike");
    }
    Classes classes{{labels.begin(), labels.end()}};
    std::ranges::stable_sort(classes.labels, {}, as_whole_number);
    return classes;
}

ClassIndex::ClassIndex(const Classes& classes) {
    for (const std::string& name : classes.labels) by_name_.emplace(name, static_cast<Token>(by_name_.size()));
}

std::optional<Token> ClassIndex::find(const std::string& label) const {
    for (const std::string& name : {label, canonical(label)}) {
        if (const auto named = by_name_.find(name); named != by_name_.end()) return named->second;
    }
    const std::optional<Index> number = as_whole_number(label);
    if (!number || *number < 0 || *number >= std::ssize(by_name_)) return std::nullopt;
    // Where classes are themselves named by numbers, such as -1 and 1, a 0 is none of them.
    const bool numeric_names =
        std::ranges::any_of(by_name_, [](const auto& entry) { return as_number(entry.first).has_value(); });
    return numeric_names ? std::nullopt : std::optional{static_cast<Token>(*number)};
}

Token ClassIndex::at(const std::string& label) const {
    if (const auto found = find(label)) return *found;
    std::string names;
    for (const auto& [name, number] : by_name_) {
        if (names.size() < 200) names += message(names.empty() ? "" : ", ", name);
    }
    fail("the label '", label, "' is not one of this classifier's: ", names);
}

}  // namespace graft::cli
