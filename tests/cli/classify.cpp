// Sequence classification through the command.
#include "cli/workspace.hpp"

namespace graft::test::classify {

/// Adds `esm`, a tiny encoder without a classifier, and makes tables of proteins whose letters give their class.
struct Proteins : Workspace {
    Proteins() {
        std::filesystem::copy(GRAFT_FIXTURES "/encoders/esm_mlm", "esm");
        for (const std::string file : {"vocab.txt", "tokenizer_config.json"})
            write("esm/" + file, read_file(GRAFT_FIXTURES "/text/esm/" + file));
    }

    void table(const std::string& name, const Arguments& labels) const {
        std::string rows = "sequence,kind\n";
        for (std::size_t i = 0; i < 24; ++i)
            rows += message(std::string(3 + i % 5, "LAG"[i % labels.size()]), "K,", labels[i % labels.size()], '\n');
        write(name, rows);
    }

    const std::string training =
        "train --model esm --data rows.csv --text sequence --label kind --epochs 12 --lr 0.01 ";
};

TEST_CASE("a classifier learns named labels, and eval, predict and merge all follow its adapter") {
    const Proteins here;
    here.table("rows.csv", {"soluble", "membrane", "secreted"});
    CHECK(here.result(here.training + "--out out --pooling mean --holdout 0.25")["eval_accuracy"] == 1);
    CHECK(here.result("eval --adapter out --data rows.csv")["accuracy"] == 1);

    here.write("new.csv", "sequence\nAAAAAAAAK\n");
    const nlohmann::json predicted = here.result("predict --adapter out --data new.csv");
    CHECK(predicted["label"] == "membrane");
    CHECK(predicted["line"] == 2);
    here.result("merge --adapter out --out merged");
    const nlohmann::json merged = here.result("predict --model merged --data new.csv --text sequence");
    CHECK(merged["probabilities"][0].get<double>() == doctest::Approx(predicted["probabilities"][0].get<double>()));

    here.table("other.csv", {"soluble", "nuclear"});
    CHECK_ENDS(here.run("eval --adapter out --data other.csv"), 2, "nuclear", "line 3", "membrane");
    CHECK_ENDS(here.run("eval --adapter out --data rows.csv --pooling first"), 2, "--pooling");
}

TEST_CASE("numbers are class numbers, however a spreadsheet wrote them, and a cut example keeps its closing token") {
    const Proteins here;
    here.table("rows.csv", {"2.0", "0", "1"});
    const Outcome shown = here.run("tokenize --model esm --data rows.csv --text sequence --label kind --seq 4 --json");
    const auto first = nlohmann::json::parse(shown.out.substr(0, shown.out.find('\n')));
    CHECK(first["label"] == 2);
    CHECK(first["input_ids"] == nlohmann::json{0, 4, 4, 2});
    CHECK(shown.says("24 of 24 examples cut"));
}

TEST_CASE("numbers name their classes in order, whatever they are") {
    const Proteins here;
    here.table("rows.csv", {"2020", "-1.0", "300"});
    here.write("rows.csv", read_file("rows.csv") + "AK,-1\n");
    here.result(here.training + "--out out --steps 1");
    CHECK(read_json("out/classifier_config.json")["id2label"] ==
          nlohmann::json{{"0", "-1"}, {"1", "300"}, {"2", "2020"}});
}

TEST_CASE("only a table of positions limits an example's length") {
    const Proteins here;
    here.write("long.csv", message("text,label\n", std::string(700, 'L'), ",0\nA,1\n"));
    CHECK(here.run("tokenize --model esm --data long.csv").out.starts_with("line 2: 702 tokens"));
    CHECK_ENDS(here.run("bench --seq 38 --model " GRAFT_FIXTURES "/encoders/bert"), 2, "37 positions");
}

TEST_CASE("what is no classification is refused") {
    const Proteins here;
    const auto train_on = [&](const Arguments& labels) {
        here.table("rows.csv", labels);
        return here.run(here.training + "--out out");
    };
    CHECK_ENDS(train_on({"one"}), 2, "at least two");
    CHECK_ENDS(train_on({"0.5", "0.25"}), 2, "regression");
    CHECK_ENDS(train_on({"Yes", "no", "yes"}), 2, "letter case");
    CHECK_ENDS(here.run("eval --model esm --data rows.csv"), 2, "no trained classifier");
    CHECK_ENDS(here.run("generate --model esm --prompt LAG"), 2, "graft predict");
    CHECK_ENDS(here.run("predict --model model --data data.jsonl"), 2, "language model");
    CHECK_ENDS(here.run("bench --model model --task classify"), 2, "--task");
}

}  // namespace graft::test::classify
