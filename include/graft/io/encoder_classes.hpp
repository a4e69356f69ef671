// A classifier's labels and pooling, in the fields of a config.json. An adapter keeps them in a file of their own,
// since PEFT's has no place for them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <graft/io/files.hpp>
#include <graft/io/json_field.hpp>
#include <graft/models/encoder_config.hpp>

namespace graft {

inline constexpr std::string_view adapter_classes_file = "classifier_config.json";

inline Classes read_classes(const JsonField& root) {
    const std::string pooling = root["classifier_pooling"].text("cls");
    root["classifier_pooling"].expect(pooling == "cls" || pooling == "mean", pooling,
                                      " is not supported; cls and mean are");
    const JsonField names = root["id2label"];
    Classes classes = Classes::numbered(names ? std::ssize(names.object()) : root["num_labels"].number(2),
                                        pooling == "mean" ? Pooling::mean : Pooling::first);
    for (Index i = 0; names && i < classes.count(); ++i) classes.labels[i] = names[message(i)].text();
    return classes;
}

/// The fields that read_classes() reads, to be merged into a config.
inline nlohmann::json classes_json(const Classes& classes) {
    nlohmann::json fields{{"classifier_pooling", classes.pooling == Pooling::mean ? "mean" : "cls"}};
    for (Index i = 0; i < classes.count(); ++i) {
        fields["id2label"][message(i)] = classes.labels[i];
        fields["label2id"][classes.labels[i]] = i;
    }
    return fields;
}

/// What the config.json of a whole saved Encoder must say in place of its base model's, for its head to be loaded.
inline nlohmann::json classifier_json(const EncoderConfig& config) {
    nlohmann::json fields = classes_json(config.classes);
    fields["architectures"].push_back(config.is_bert() ? "BertForSequenceClassification"
                                                       : "EsmForSequenceClassification");
    fields["problem_type"] = "single_label_classification";
    fields["num_labels"] = config.classes.count();
    return fields;
}

}  // namespace graft
