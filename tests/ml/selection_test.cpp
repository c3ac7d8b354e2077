// What goes around an estimator: preprocessing, pipelines and their files, splits, metrics and searches.
#include <array>
#include <cmath>

#include "ml/datasets.h"
#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/file.h"
#include "treadle/io/apr.h"
#include "treadle/ml/linear/linear_regression.h"
#include "treadle/ml/linear/logistic_regression.h"
#include "treadle/ml/metrics.h"
#include "treadle/ml/model_file.h"
#include "treadle/ml/naive_bayes.h"
#include "treadle/ml/pca.h"
#include "treadle/ml/pipeline.h"
#include "treadle/ml/preprocessing/columns.h"
#include "treadle/ml/preprocessing/encoders.h"
#include "treadle/ml/preprocessing/imputer.h"
#include "treadle/ml/preprocessing/scalers.h"
#include "treadle/ml/registry.h"
#include "treadle/ml/selection/validation.h"
#include "treadle/ml/statistics.h"

namespace treadle::ml {
namespace {

using testing::all_close;
using testing::dataset;
using testing::numbers;

const Json& reference(std::string_view part) {
  static const Json json = Json::read(testing::fixture("ml/estimators.json"));
  return json.at(part);
}

Tensor values(const std::vector<double>& list, Shape shape = {}) { return host_tensor(list, std::move(shape)); }

TEST(Preprocessing, MatchesScikitLearn) {
  const Json& expected = reference("transformers");
  const Tensor x = values(numbers(expected.at("x")), {14, 4});
  const Tensor fresh = values(numbers(expected.at("new")), {5, 4});
  for (const Json& row : expected.at("cases").array()) {
    const auto model = make_estimator(row.at("name").string(), Task::transform);
    for (const auto& [name, value] : row.at("options").object()) model->set_option(name, value.string());
    EXPECT_TRUE(all_close(to_doubles(model->fit(x).transform(fresh)), numbers(row.at("new")), 1e-10)) << row.dump();
  }
  RobustScaler scaler;
  EXPECT_TRUE(all_close(to_doubles(scaler.inverse_transform(scaler.fit_transform(x))), to_doubles(x), 1e-15));
}

TEST(Preprocessing, KeepsAnEmptyColumnAndRefusesUnseenCategories) {
  const Tensor x = values({NAN, 5, NAN, 2}, {2, 2});
  Imputer imputer;
  EXPECT_EQ(to_doubles(imputer.fit_transform(x)), (std::vector<double>{0, 5, 0, 2}));
  EXPECT_EQ(imputer.warnings().size(), 1U);
  OneHotEncoder encoder({.columns = {{1}}});
  EXPECT_EQ(to_doubles(encoder.fit(x).transform(values({9, 5}, {1, 2}))), (std::vector<double>{9, 0, 1}));
  EXPECT_EQ(encoder.sources(), (std::vector<int64_t>{0, 1, 1}));
  EXPECT_ERROR(encoder.transform(values({9, 3}, {1, 2})), "3 in row 0, column 1 is an unseen category");
  EXPECT_ERROR(OneHotEncoder({.columns = {{2}}}).fit(x), "no column 2");
}

TEST(Preprocessing, QuantilesOfLongColumnsAreExact) {
  constexpr int64_t rows = 9000;
  std::vector<double> cells;
  for (int64_t row = 0; row < rows; ++row) {
    const auto mixed = static_cast<double>(row * 7919 % rows);
    cells.insert(cells.end(),
                 {mixed, static_cast<double>(row % 2), 4, row % 3 == 0 ? NAN : -mixed, row == 77 ? 2 : NAN, mixed});
  }
  // The rows that the first guess samples are all outliers here.
  for (int i = 0; i < 450; ++i) cells[6 * static_cast<int64_t>(std::fmod(i * 0.6180339887498949, 1) * rows) + 5] = 1e6;
  const Matrix x(values(cells, {rows, 6}));
  ThreadPool pool(2);
  for (int64_t column = 0; column < 6; ++column) {
    std::vector<double> sorted = x.column(column);
    std::erase_if(sorted, [](double value) { return std::isnan(value); });
    std::ranges::sort(sorted);
    const size_t last = sorted.size() - 1;
    EXPECT_EQ(column_quantiles(x, 0.5, pool).values[column], (sorted[last / 2] + sorted[(last + 1) / 2]) / 2) << column;
    EXPECT_EQ(column_quantiles(x, 1, pool).values[column], sorted[last]) << column;
  }
}

TEST(Preprocessing, NumbersLabels) {
  const std::vector<std::string> labels{"pear", "fig", "pear", "Fig"};
  LabelEncoder encoder;
  EXPECT_ERROR(encoder.transform(labels), "not fitted");
  const Tensor codes = encoder.fit(labels).transform(labels);
  EXPECT_EQ(codes.read<int64_t>(), (std::vector<int64_t>{2, 1, 2, 0}));
  EXPECT_EQ(encoder.inverse_transform(codes), labels);
  EXPECT_ERROR(encoder.transform(std::vector<std::string>{"fig", "plum"}), "\"plum\" in row 1");
  EXPECT_ERROR(encoder.inverse_transform(values({3})), "3 labels");
}

std::vector<double> flat(const std::vector<Split>& splits) {
  std::vector<double> rows;
  for (const Split& split : splits) {
    rows.insert(rows.end(), split.train.begin(), split.train.end());
    rows.insert(rows.end(), split.test.begin(), split.test.end());
  }
  return rows;
}

TEST(Splits, PickScikitLearnsRows) {
  const auto expected = [](std::string_view name) { return numbers(reference("selection").at(name)); };
  const Tensor labels = values(expected("labels"));
  EXPECT_EQ(flat({split_rows(23, {.seed = 7})}), expected("plain"));
  EXPECT_EQ(flat({split_rows(23, {.shuffle = false})}), expected("ordered"));
  EXPECT_EQ(flat({split_rows(23, {.stratify = true, .seed = 7}, labels)}), expected("stratified"));
  EXPECT_EQ(flat(k_fold(23, {.folds = 4})), expected("k_fold"));
  EXPECT_EQ(flat(k_fold(23, {4, true, 7})), expected("k_fold_shuffled"));
  EXPECT_EQ(flat(stratified_k_fold(labels, {.folds = 4})), expected("stratified_k_fold"));
  EXPECT_EQ(flat(stratified_k_fold(labels, {4, true, 7})), expected("stratified_k_fold_shuffled"));

  const SplitData data = train_test_split(labels.reshape({23, 1}), labels);
  EXPECT_EQ(data.x_test.shape(), (Shape{6, 1}));
  EXPECT_EQ(to_doubles(data.x_train), to_doubles(data.y_train));
  EXPECT_ERROR(split_rows(23, {.test_size = 20}), "leaves one side empty");
  EXPECT_ERROR(k_fold(3), "3 rows cannot make 5 folds");
  EXPECT_ERROR(train_test_split(dataset("iris").x, labels), "150 rows, but y has 23");
}

TEST(Validation, EveryScoreMatchesScikitLearn) {
  for (const auto& [name, scores] : reference("validation").at("scores").object()) {
    const auto model = name == "diabetes" ? Ridge().clone() : GaussianNaiveBayes().clone();
    for (const auto& [scorer, expected] : scores.object()) {
      const Validation found =
          cross_validate(*model, dataset(name).x, dataset(name).y, {.scorer = make_scorer(scorer)});
      EXPECT_TRUE(all_close(found.scores, numbers(expected), 1e-7)) << name << " " << scorer;
    }
  }
  EXPECT_ERROR(make_scorer("luck"), "no score", "f1_macro");
}

TEST(Validation, DefaultLogisticRegressionScoresAsScikitLearns) {
  for (const auto& [name, expected] : reference("validation").at("logistic").object()) {
    const auto& [x, y] = dataset(name);
    const Validation found = cross_validate(make_pipeline(StandardScaler(), LogisticRegression()), x, y);
    EXPECT_NEAR(found.mean, expected.number(), 0.002) << name;
    EXPECT_TRUE(found.warnings.empty()) << name;
  }
}

TEST(Validation, SearchesAPipelinesGrid) {
  const Json& expected = reference("validation");
  const auto& [x, y] = dataset("diabetes");
  const Pipeline pipeline = make_pipeline(StandardScaler(), Pca(), Ridge());
  const GridSearch search =
      grid_search(pipeline, {{"pca__n_components", {"2", "4", "7"}}, {"ridge__alpha", {"1", "300"}}}, x, y);
  std::vector<double> means;
  for (const GridSearch::Candidate& candidate : search.candidates) means.push_back(candidate.validation.mean);
  EXPECT_TRUE(all_close(means, numbers(expected.at("grid")), 1e-9));
  EXPECT_EQ(search.best, expected.at("best").integer());
  EXPECT_NEAR(search.model->score(x, y), expected.at("best_score").number(), 1e-9);
  EXPECT_ERROR(grid_search(pipeline, {{"alpha", {"1"}}}, x, y), "no option \"alpha\"", "ridge__alpha");
  EXPECT_ERROR(grid_search(pipeline, {{"pca__n_components", {"11"}}}, x, y), "fold 1 of 5", "at most 10");
}

TEST(Validation, PermutationImportanceIsTheExpectedFall) {
  // Shuffling a column adds twice its term's variance to the squared error.
  const auto& [x, target] = dataset("diabetes");
  std::vector<double> y(442);
  for (int64_t row = 0; row < 442; ++row) y[row] = 3 * Matrix(x).at(row, 0) + Matrix(x).at(row, 4);
  LinearRegression model;
  model.fit(x, values(y));
  const double unit = 2 * variance_of(Matrix(x).column(0)) / variance_of(y);
  EXPECT_TRUE(all_close(permutation_importance(model, x, values(y), {.repeats = 20}).means,
                        {9 * unit, 0, 0, 0, unit, 0, 0, 0, 0, 0}, 0.04));
  const PermutationOptions together{.repeats = 20, .groups = {{0, 4}, {1}}};
  EXPECT_TRUE(all_close(permutation_importance(model, x, values(y), together).means, {2, 0}, 0.04));
  EXPECT_ERROR(permutation_importance(model, x, target, {.groups = {{10}}}), "10 columns");
}

TEST(Metrics, MatchScikitLearn) {
  const Json& expected = reference("validation");
  const auto& [x, y] = dataset("iris");
  const ConfusionMatrix matrix = confusion_matrix(y, cross_validated_predictions(GaussianNaiveBayes(), x, y));
  EXPECT_EQ(to_doubles(host_tensor(matrix.counts)), numbers(expected.at("confusion")));
  const Tensor groups = values(numbers(expected.at("groups")));
  EXPECT_TRUE(all_close({homogeneity(y, groups), completeness(y, groups), silhouette_score(x, groups),
                         calinski_harabasz_score(x, groups), davies_bouldin_score(x, groups)},
                        numbers(expected.at("clustering")), 1e-10));
  std::vector<double> middle = to_doubles(y);
  for (double& label : middle) label = label == 1 ? 1 : 0;
  EXPECT_TRUE(all_close({roc_auc(values(middle), groups), average_precision(values(middle), groups)},
                        numbers(expected.at("tied")), 1e-12));
}

TEST(Metrics, RefuseWhatHasNoAnswer) {
  const Tensor ones = values({1, 1, 1});
  const Tensor three = values({0, 1, 2});
  EXPECT_EQ(r2_score(ones, ones), 1);
  EXPECT_EQ(r2_score(ones, three), 0);
  EXPECT_ERROR(accuracy(ones, values({1})), "3 and 1 rows");
  EXPECT_ERROR(mean_squared_error(ones, values({1, NAN, 1})), "nan in row 1");
  EXPECT_ERROR(roc_auc(ones, three), "two classes");
  EXPECT_ERROR(f1_score(three, ones), "3 classes", "macro");
  EXPECT_ERROR(log_loss(values({0, 1}), values({2, -1, 0, 1}, {2, 2})), "no probability");
  EXPECT_ERROR(silhouette_score(three.reshape({3, 1}), ones), "at least 2 clusters");
}

class PipelineFile : public ::testing::Test {
 protected:
  PipelineFile() {
    std::vector<double> cells = to_doubles(dataset("iris").x);
    for (size_t i = 0; i < cells.size(); i += 17) cells[i] = NAN;
    x = values(cells, {150, 4});
    const OneHotEncoder encoder({.columns = {{3}}, .handle_unknown = UnknownCategory::ignore});
    pipeline =
        make_pipeline(make_pipeline(encoder, Imputer()), StandardScaler(), StandardScaler(), LogisticRegression());
    save_estimator(path, pipeline.fit(x, dataset("iris").y), Json::Object{{"target", "species"}});
  }

  /// Writes the file again, with valid checksums and one change to its metadata.
  void rewrite(const std::string& from, const std::string& to) const {
    const AprFile file(path);
    std::string text = file.metadata().dump();
    text.replace(text.find(from), from.size(), to);
    std::map<std::string, Tensor> tensors;
    for (const TensorEntry& entry : file.tensors()) tensors[entry.name] = entry.tensor();
    write_apr(changed, Json::parse(text, "the test"), tensors);
  }

  testing::TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "model.apr";
  std::filesystem::path changed = folder.path() / "changed.apr";
  Tensor x;
  Pipeline pipeline;
};

TEST_F(PipelineFile, PredictsIdenticallyAfterLoading) {
  const LoadedEstimator loaded = load_estimator(path);
  folder.write("model.apr", "gone");
  EXPECT_EQ(loaded.extra.at("target").string(), "species");
  EXPECT_EQ(loaded.estimator->settings(), pipeline.settings());
  EXPECT_EQ(to_doubles(loaded.estimator->predict_probabilities(x)), to_doubles(pipeline.predict_probabilities(x)));
  EXPECT_GT(loaded.estimator->score(x, dataset("iris").y), 0.9);
  EXPECT_TRUE(pipeline.step("standard-scaler-2").fitted());
  EXPECT_TRUE(pipeline.feature_importances().empty());
  EXPECT_ERROR(pipeline.add(Pca()), "logistic does not transform");
}

TEST_F(PipelineFile, ADamagedOrNewerFileIsAClearError) {
  std::string bytes = read_file(path);
  EXPECT_ERROR(load_estimator(folder.write("short.apr", bytes.substr(0, bytes.size() / 2))), "short.apr");
  bytes[bytes.size() - 200] ^= 1;
  EXPECT_ERROR(load_estimator(folder.write("flipped.apr", bytes)), "flipped.apr", "checksum");
  const std::vector<std::array<std::string, 3>> changes{
      {"\"format_version\":1", "\"format_version\":2", "newer Treadle"},
      {"treadle.estimator", "other", "no fitted estimator"},
      {"\"name\":\"logistic\"", "\"name\":\"oracle\"", "\"oracle\" (classify) is unknown"},
      {"\"task\":\"classify\"", "\"task\":\"regress\"", "classes"},
      {"\"features\":4", "\"features\":-4", "impossible"},
      {"\"features\":4", "\"features\":65537", "its width is not its first step's"},
      {"\"C\":\"1\"", "\"C\":\"-1\"", "C must be"},
  };
  for (const auto& [from, to, message] : changes) {
    rewrite(from, to);
    EXPECT_ERROR(load_estimator(changed), "changed.apr", message);
  }
}

}  // namespace
}  // namespace treadle::ml
