// From a table to a model: the choice of the task, the held-out score, the report and the file.
#include <algorithm>
#include <cmath>

#include "ml/datasets.h"
#include "ml/tables.h"
#include "support/errors.h"
#include "support/files.h"
#include "treadle/ml/baseline.h"
#include "treadle/ml/model_file.h"
#include "treadle/ml/pca.h"
#include "treadle/ml/registry.h"
#include "treadle/ml/selection/splits.h"
#include "treadle/ml/table/summary.h"

namespace treadle::testing {
namespace {

using Doubles = std::vector<double>;

ml::TableFit fit(Table table, ml::FitOptions options) {
  options.threads = 1;
  return ml::fit_table(table, options);
}

ml::TableFit fit_target(const Cells& cells, const char* algorithm = "baseline", std::optional<ml::Task> task = {}) {
  return fit(table_with(cells), {.algorithm = algorithm, .columns = {.target = "v"}, .task = task});
}

#define EXPECT_HAS(text, part) EXPECT_NE((text).find(part), std::string::npos) << (text)

TEST(TableTask, FewWholeNumbersThatRepeatAreClasses) {
  const auto task = [](const Cells& cells, const char* algorithm = "baseline") {
    return ml::describe_task(fit_target(cells, algorithm));
  };
  EXPECT_EQ(task(cycle(40, 20)),
            "Task: classify v, since it has 20 different whole numbers. baseline learns from 40 rows and 1 column.");
  EXPECT_HAS(task(cycle(39, 20)), "regress v");
  EXPECT_HAS(task(cycle(42, 21)), "regress v");
  EXPECT_HAS(task(cycle(10, 2, "", ".5")), "regress v, since it has 2 different numbers.");
  EXPECT_HAS(task(cycle(10, 2, "c")), "classify v, since it is text.");
  EXPECT_HAS(task(Cells(5, "yes") + Cells(5, "no")), "classify v, since it is true or false.");
  EXPECT_HAS(task(cycle(10, 2), "linear"), "regress v, since linear does nothing else, although it has 2 different");
  EXPECT_HAS(task(cycle(10, 2), "naive-bayes"), "classify v, since it has 2");
  EXPECT_HAS(task(cycle(400, 100), "naive-bayes"), "classify v, since naive-bayes does nothing else");
  EXPECT_ERROR(task(cycle(404, 101), "naive-bayes"), "naive-bayes is made to classify, not to regress");
  EXPECT_ERROR(task(cycle(10, 2, "", ".5"), "naive-bayes"), "not to regress");
  const ml::TableFit told = fit_target(Cells(5, "yes") + Cells(5, "no"), "baseline", ml::Task::regress);
  EXPECT_EQ(told.task_reason, "--task says so");
}

TEST(TableTask, WhatCannotBeLearnedIsAnError) {
  EXPECT_ERROR(fit_target(cycle(9, 9, "2024-03-1")), "The target v holds dates.");
  EXPECT_ERROR(fit_target(Cells(9, "x")), "has one value in every row");
  EXPECT_ERROR(fit_target(cycle(9, 9, "c")), "9 different values in 9 rows");
  EXPECT_EQ(fit_target(cycle(2000, 1000, "c")).model.class_names().size(), 1000U);
  EXPECT_ERROR(fit_target(cycle(2002, 1001, "c")), "1,001 different values in 2,002 rows");
  EXPECT_ERROR(fit_target(cycle(4, 4) + Cells{"?"}), "data.csv has 4 rows to learn from", "at least 5");
  EXPECT_ERROR(fit(table_with(cycle(9, 2)), {.algorithm = "tree"}), "tree needs a target");
  EXPECT_ERROR(fit_target(cycle(9, 2), "pca"), "pca takes no target");
  EXPECT_ERROR(fit(table_with(cycle(9, 2)), {.algorithm = "tree", .columns = {.target = "v", .drop = {"z"}}}),
               "no column to learn from");
  EXPECT_ERROR(fit_target(cycle(6, 6), "knn"), "With 2 of the 6 rows held out for the score: knn: n_neighbors is 5");
}

TEST(TableTask, NoneIsALabelOnlyAmongOtherWords) {
  EXPECT_EQ(fit_target(cycle(10, 2, "c") + Cells{"None", "None", "NA"}).rows, 12);
  for (const char* label : {"7", "$7", "yes"}) {
    const Cells cells = Cells(5, label) + Cells(5, label[0] == 'y' ? "no" : "8") + Cells{"None", "NA"};
    EXPECT_EQ(fit_target(cells).rows, 10) << label;
  }
  const ml::InferenceOptions told{.target = "v", .conventions = {.missing = {"None"}}};
  EXPECT_EQ(fit(table_with(cycle(10, 2, "c") + Cells{"None"}), {.algorithm = "baseline", .columns = told}).rows, 10);
}

/// y is ten times x, and 100 more where the kind is b. The day says nothing.
Table line(const char* last_x = "19") {
  std::vector<Cells> rows;
  for (int i = 0; i < 20; ++i) {
    rows.push_back({"2024-03-05", i % 2 == 0 ? "a" : "b", std::to_string(i), std::to_string(10 * i + i % 2 * 100)});
  }
  rows.back()[2] = last_x;
  return table_of({"day", "kind", "x", "y"}, rows);
}

TEST(TableSteps, FollowTheMethodAndTheColumns) {
  const auto steps = [](const char* algorithm, const char* last_x, bool scale = true) {
    return fit(line(last_x), {.algorithm = algorithm, .columns = {.target = "y"}, .scale = scale}).steps;
  };
  const Cells always = {"text one-hot encoded", "dates as day count, month and weekday"};
  EXPECT_EQ(steps("linear", "19"), always);
  EXPECT_EQ(steps("ridge", "19", false), always);
  EXPECT_EQ(steps("ridge", "?"),
            Cells{"numbers scaled to mean 0 and deviation 1"} + always + Cells{"missing numbers set to the median"});
  EXPECT_EQ(steps("tree", "?"), always + Cells{"missing numbers left to the method"});
  EXPECT_EQ(fit(table_with(cycle(9, 2, "c") + Cells{"?"}), {.algorithm = "tree", .columns = {.target = "z"}}).steps,
            Cells{"text one-hot encoded"});
}

TEST(Assessment, ScoresTheMeanOnTheHeldOutFifth) {
  for (const auto& [rows, held] : {std::pair(5, 2), {6, 2}, {20, 4}}) {
    EXPECT_EQ(fit_target(cycle(rows, 99)).assessment.held_out, held);
  }
  const ml::Split split = ml::split_rows(25, {.test_size = 0.2});  // each row's target is its number
  double mean = 0;
  for (const int64_t row : split.train) mean += static_cast<double>(row) / 20;
  Doubles errors;
  Doubles sums(3);
  for (const int64_t row : split.test) {
    const double error = errors.emplace_back(static_cast<double>(row) - mean);
    sums = {sums[0] + error / 5, sums[1] + std::abs(error) / 5, sums[2] + error * error / 5};
  }
  std::ranges::sort(errors);
  const ml::Assessment found = fit_target(cycle(25, 99)).assessment;
  const ml::Residuals residuals = found.residuals.value();
  EXPECT_TRUE(
      all_close({residuals.mean, residuals.mean_absolute, std::pow(residuals.root_mean_square, 2)}, sums, 1e-14));
  EXPECT_TRUE(all_close(residuals.quartiles, errors, 1e-14));
  for (size_t i = 0; i < 5; ++i) EXPECT_EQ(residuals.pairs.at(i).first, split.test[i]);
  EXPECT_NEAR(found.score, 1 - sums[2] / (sums[2] - sums[0] * sums[0]), 1e-12);
  EXPECT_EQ(found.baseline_score, found.score);

  const auto folds = [](int count) {
    return fit(table_with(cycle(6, 6)), {.algorithm = "baseline", .columns = {.target = "v"}, .folds = count});
  };
  EXPECT_EQ(folds(3).assessment.held_out, 6);
  EXPECT_ERROR(folds(4), "6 rows allow 3 folds");
}

TEST(Assessment, ComponentsKeepAShareOfTheVariance) {
  // The training rows lie along (3, 4), and the others also stand off that line, with a quarter of the variance.
  const ml::Split split = ml::split_rows(20, {.test_size = 0.2});
  Doubles x(40);
  const auto put = [&](int64_t row, double along, double across) {
    x[2 * row] = 7 + 3 * along - 4 * across;
    x[2 * row + 1] = 4 * along + 3 * across;
  };
  for (const int64_t row : split.train) put(row, static_cast<double>(row), 0);
  for (int i = 0; i < 4; ++i) put(split.test[i], i < 2 ? 2 : -2, i % 2 == 0 ? 1 : -1);
  for (const bool whiten : {false, true}) {
    const ml::Assessment found = ml::assess(ml::make_pipeline(ml::Pca({.components = 1, .whiten = whiten})),
                                            ml::host_tensor(x, {20, 2}), {}, {.groups = {{0}, {1}}});
    EXPECT_NEAR(found.score, 0.8, 1e-12);
    EXPECT_EQ(found.baseline_score, 0.5);
    EXPECT_TRUE(all_close(found.importances, {9.0 / 25, 16.0 / 25}, 1e-12));
  }
}

TEST(Assessment, ImportanceIsSummedOverAColumnsFeatures) {
  const ml::TableFit own = fit(line(), {.algorithm = "linear", .columns = {.target = "y"}, .folds = 2});
  EXPECT_EQ(own.assessment.importance_method, "share, by the method's own measure");
  // A deviation of about 5.8 times 10, beside one of about 0.5 times 100.
  EXPECT_TRUE(all_close(own.assessment.importances, {0, 0.46, 0.54}, 0.15));
  EXPECT_EQ(ml::ranked_importances(own).back().first, "day");

  const auto clustered = [](const char* count) {
    return fit(table_with(Cells(40, "1")), {.algorithm = "kmeans", .settings = {{"n_clusters", count}}});
  };
  const ml::TableFit two = clustered("2");
  EXPECT_EQ(ml::describe_task(two), "kmeans finds clusters in 40 rows and 2 columns.");
  EXPECT_EQ(two.assessment.score, 1);
  EXPECT_EQ(two.assessment.importances.at(0), 0);
  EXPECT_GT(two.assessment.importances.at(1), 0.1);
  EXPECT_EQ(clustered("1").assessment.score, 0);
  EXPECT_EQ(ml::html_report(two).find("Residuals"), std::string::npos);
}

TEST(Summary, RoundsToFourDigitsWithoutAnExponentForMoney) {
  const std::pair<double, const char*> cases[] = {{0.123456, "0.1235"},     {9999.4, "9999"}, {9999.5, "10,000"},
                                                  {-1234567, "-1,234,567"}, {1e15, "1e+15"},  {0, "0"}};
  for (const auto& [value, text] : cases) EXPECT_EQ(ml::rounded(value), text);
}

TEST(Summary, ShowsAConfusionMatrixOrEachOfManyClasses) {
  ml::TableFit three = fit_target(cycle(30, 3, "c"));
  three.assessment.confusion = {{0, 2}, {3, 1, 0, 1200}};
  EXPECT_EQ(ml::error_rows(three),
            (ml::TextRows{{"true \\ predicted", "c0", "c2"}, {"c0", "3", "1"}, {"c2", "0", "1,200"}}));
  EXPECT_EQ(ml::summary_json(three).at("confusion"),
            Json::parse(R"({"labels": ["c0", "c2"], "counts": [[3, 1], [0, 1200]]})", "the test"));
  const std::string html = ml::html_report(three);
  EXPECT_HAS(html, R"x(rgb(37 99 176 / 0.48)">3</td><td style="background: rgb(226 110 20 / 0.28)">1</td>)x");
  EXPECT_HAS(html, R"x(<tr><td>c2</td><td style="background: rgb(226 110 20 / 0.00)">0</td>)x");
  EXPECT_HAS(html, "<tr><th>true \\ predicted</th><th>c0</th>");

  EXPECT_HAS(ml::html_report(fit_target(cycle(60, 12))), "rgb(37 99 176");
  EXPECT_EQ(ml::error_rows(fit_target(cycle(60, 12)))[0].size(), 13U);
  ml::TableFit many = fit_target(cycle(65, 13));
  std::vector<int64_t>& counts = many.assessment.confusion.value().counts;
  std::ranges::fill(counts, 0);
  std::ranges::copy(std::array{1, 9, 4, 4}, counts.begin() + 13);
  const ml::TextRows rows = ml::error_rows(many);
  EXPECT_EQ(ml::TextRows(rows.begin(), rows.begin() + 3),
            (ml::TextRows{
                {"class", "rows", "right", "most often taken for"}, {"0", "0", "0", ""}, {"1", "18", "9", "2 (4)"}}));
  EXPECT_EQ(rows.size(), 14U);
  EXPECT_HAS(ml::html_report(many), "<td>2 (4)</td>");
}

TEST(Summary, ReportsARegression) {
  ml::TableFit result = fit(line("?"), {.algorithm = "linear", .columns = {.target = "y", .drop = {"day"}}});
  ml::Assessment& found = result.assessment;
  found.scores = {found.score = 0.75};
  found.baseline_score = -0.5;
  found.importances = {0.1, 0.4};
  found.residuals = {1, 2, 3, {4, 5, 6, 7, 8}, {{10, 50}, {40, 20}}};
  EXPECT_EQ(ml::describe_score(result),
            "Held-out R²: 0.7500 (on 4 rows). The baseline, always the mean, gets -0.5000.");
  EXPECT_EQ(ml::error_rows(result).at(1), (Cells{"1", "2", "3", "4", "5", "6", "7", "8"}));
  EXPECT_EQ(ml::column_rows(result), (ml::TextRows{{"column", "holds", "missing", "use"},
                                                   {"day", "", "", "dropped"},
                                                   {"kind", "text, 2 values", "", "feature"},
                                                   {"x", "whole number", "1", "feature"},
                                                   {"y", "whole number", "", "target"}}));
  const std::string html = ml::html_report(result);
  EXPECT_HAS(html, R"(<td>linear</td><td class="bar"><div style="width: 75.0%">)");
  EXPECT_HAS(html, R"(<div class="faint" style="width: 0.0%"></div></td><td>-0.5000</td>)");
  EXPECT_HAS(html, R"(<td>kind</td><td class="bar"><div style="width: 25.0%">)");
  EXPECT_HAS(html, "Prepared: text one-hot encoded, missing numbers set to the median.");
  // The square from (90, 10) to (490, 410) shows 10 to 50.
  EXPECT_HAS(html, R"(<circle cx="90.0" cy="10.0")");
  EXPECT_HAS(html, R"(<circle cx="390.0" cy="310.0")");
  EXPECT_HAS(html, R"(d="M90 410l400 -400")");
  const auto ticks = [&](double low, double high) {
    found.residuals.value().pairs = {{low, high}};
    const std::string page = ml::html_report(result);
    const std::string mark = R"(y="428" text-anchor="middle">)";
    std::string text;
    for (size_t at = 0; (at = page.find(mark, at)) != std::string::npos;) {
      at += mark.size();
      text += page.substr(at, page.find('<', at) - at) + " ";
    }
    return text;
  };
  EXPECT_EQ(ticks(10, 70), "10 20 30 40 50 60 70 ");
  EXPECT_EQ(ticks(10, 130), "20 40 60 80 100 120 ");
  EXPECT_EQ(ticks(-70, 60), "-50 0 50 ");
  EXPECT_EQ(ticks(3, 3), "3 3.2 3.4 3.6 3.8 4 ");
  found.scores = {1, 0.5};
  EXPECT_HAS(ml::describe_score(result), "(the mean of 2 folds, from 0.5000 to 1.0000)");
}

TEST(Predictions, AreWholeNumbersLabelsOrComponentsInJson) {
  const auto json = [](const ml::Predictions& predictions) { return predictions.to_json({}).dump(); };
  const auto same = [](const char* text) { return Json::parse(text, "the test").dump(); };
  EXPECT_EQ(json({{"prediction"}, {2, 2.5}}), same(R"({"predictions": [2, 2.5], "notes": []})"));
  EXPECT_EQ(json({{"component_1", "component_2"}, {0.5, 1.5}}), same(R"({"predictions": [[0.5, 1.5]], "notes": []})"));
  const ml::Predictions classes{{"prediction", "probability_a", "probability_b"}, {1, 0.25, 0.75}, {"a", "b"}};
  EXPECT_EQ(json(classes), same(R"({"predictions": ["b"], "probabilities": [{"a": 0.25, "b": 0.75}], "notes": []})"));
  const ml::Predictions large{{"prediction"}, {1e15, 1e16}};
  EXPECT_EQ(large.text(0, 0), "1000000000000000");
  EXPECT_EQ(large.text(1, 0), "1e+16");
}

TEST(TableModel, AnEstimatorsOwnFileHasNumberedColumns) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "plain.apr";
  const Tensor x = ml::host_tensor(Doubles{0, 0, 1, 0, 0, 1}, {3, 2});
  ml::save_estimator(path, ml::make_estimator("svm", ml::Task::classify)->fit(x, ml::host_tensor(Doubles{4, 4, 7.5})));
  EXPECT_TRUE(ml::is_table_model(path));
  EXPECT_FALSE(ml::is_table_model(folder.write("notes.txt", "")));
  const ml::TableModel model = ml::TableModel::load(path);
  EXPECT_EQ(model.inputs().size(), 2U);
  EXPECT_EQ(model.class_names(), (Cells{"4", "7.5"}));
  Table table = table_of({"x1", "x0"}, {{"0", "1"}});
  EXPECT_EQ(model.predict(table).values, Doubles{4});
  EXPECT_ERROR(model.predict(table, {.probabilities = true}), "no probabilities: its method has none");
  EXPECT_ERROR(fit_target(cycle(9, 9)).model.predict(table, {.probabilities = true}), "it does not classify");
}

TEST(TableModel, TakesAsManyColumnsAsATableMayHave) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "wide.apr";
  const auto of_width = [&](int64_t width) {
    const Tensor x = ml::host_tensor(Doubles(2 * width), {2, width});
    ml::save_estimator(path, ml::Baseline(ml::Task::regress).fit(x, ml::host_tensor(Doubles{1, 4})));
    return ml::TableModel::load(path);
  };
  EXPECT_ERROR(of_width((1 << 20) + 1), "wide.apr", "1,048,577 columns");
  Cells names;
  for (int i = 65536; i >= 0; --i) names.push_back("X" + std::to_string(i));
  Table table = table_of(names, {Cells(names.size(), "1")});
  EXPECT_EQ(of_width(65537).predict(table, {}).values, Doubles{2.5});
}

TEST(TableModel, ColumnsThatDoNotSuitTheEstimatorAreAnError) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "model.apr";
  fit_target(cycle(10, 2, "c")).model.save(path);
  const ml::LoadedEstimator saved = ml::load_estimator(path);
  const auto changed = [&](const std::string& from, const std::string& to) {
    std::string text = saved.extra.dump();
    ml::save_estimator(path, *saved.estimator, Json::parse(text.replace(text.find(from), from.size(), to), "the test"));
    return ml::TableModel::load(path);
  };
  EXPECT_ERROR(changed("\"version\":1", "\"version\":2"), "model.apr: Its columns are described in version 2");
  EXPECT_ERROR(changed("category", "colour"), "\"colour\" is no kind of column.");
  EXPECT_ERROR(changed("category", "date"), "The columns give 3 features, but the estimator was fitted on 1.");
  EXPECT_ERROR(changed(",\"c1\"", ""), "The target's labels are not the estimator's classes.");
  const auto labelled = [](ml::Task task, double label) {
    const auto estimator = std::make_shared<ml::Baseline>(task);
    estimator->fit(ml::host_tensor(Doubles{0}, {1, 1}), ml::host_tensor(Doubles{label}));
    return ml::TableModel({{.name = "x"}}, ml::Column{.labels = {"a", "b"}}, {}, estimator).class_names();
  };
  EXPECT_EQ(labelled(ml::Task::classify, 1), Cells{"b"});
  for (const double label : {-1.0, 0.5}) EXPECT_ERROR(labelled(ml::Task::classify, label), "labels are not");
  EXPECT_ERROR(labelled(ml::Task::regress, 1), "labels are not");
}

}  // namespace
}  // namespace treadle::testing
