// From the labels in a data file, which are names or numbers, to a classifier's classes.
#pragma once

#include <map>
#include <set>
#include <string>

#include <graft/models/encoder_config.hpp>

#include "settings.hpp"

namespace graft::cli {

/// The options with which a classifier's rows are read.
DataOptions with_labels(DataOptions options);

/// The classes of --data and --eval-data: those of a `trained` head if it has every label, and else theirs, in order.
Classes classes_in_data(const Settings& settings, const std::optional<Classes>& trained);

class ClassIndex {
public:
    explicit ClassIndex(const Classes& classes);

    /// By its name, or else by its number. Nothing if there is no such class.
    std::optional<Token> find(const std::string& label) const;
    Token at(const std::string& label) const;

private:
    std::map<std::string, Token> by_name_;
};

}  // namespace graft::cli
