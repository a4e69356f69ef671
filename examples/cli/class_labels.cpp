#include "class_labels.hpp"

#include <algorithm>
#include <charconv>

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

std::optional<Token> as_class_number(const std::string& label) {
    const std::optional<double> value = as_number(label);
    const bool whole = value && *value >= 0 && *value < max_distinct_labels && *value == static_cast<Token>(*value);
    return whole ? std::optional{static_cast<Token>(*value)} : std::nullopt;
}

std::set<std::string> labels_in(const Settings& settings) {
    std::set<std::string> labels;
    for (const std::string& path : {settings.data, settings.eval_data}) {
        if (path.empty()) continue;
        for (RowReader reader{path, with_labels(settings.data_options)}; const auto row = reader.next();) {
            labels.insert(std::get<LabelledRow>(row->row).label);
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

Classes classes_in_data(const Settings& settings, const Classes& stored) {
    const std::set<std::string> labels = labels_in(settings);
    require(labels.size() >= 2, settings.data, ": a classifier needs at least two different labels");
    const ClassIndex known{stored};
    if (std::ranges::all_of(labels, [&](const std::string& label) { return known.find(label).has_value(); }))
        return stored;

    if (std::ranges::all_of(labels, [](const std::string& label) { return as_class_number(label).has_value(); })) {
        Classes classes;
        for (const std::string& label : labels) {
            while (classes.count() <= *as_class_number(label)) classes.labels.push_back(message(classes.count()));
        }
        return classes;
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
    return {{labels.begin(), labels.end()}};
}

ClassIndex::ClassIndex(const Classes& classes) {
    for (const std::string& name : classes.labels) by_name_.emplace(name, static_cast<Token>(by_name_.size()));
}

std::optional<Token> ClassIndex::find(const std::string& label) const {
    if (const auto named = by_name_.find(label); named != by_name_.end()) return named->second;
    const std::optional<Token> number = as_class_number(label);
    if (!number) return std::nullopt;
    if (const auto named = by_name_.find(message(*number)); named != by_name_.end()) return named->second;
    // Where classes are themselves named by numbers, such as -1 and 1, a 0 is none of them.
    const bool numeric_names =
        std::ranges::any_of(by_name_, [](const auto& entry) { return as_number(entry.first).has_value(); });
    return !numeric_names && *number < std::ssize(by_name_) ? number : std::nullopt;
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
