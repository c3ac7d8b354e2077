// Each bound on options, inputs and saved states, from both sides.
#include <algorithm>
#include <cmath>

#include "ml/datasets.h"
#include "support/errors.h"
#include "treadle/base/thread_pool.h"
#include "treadle/ml/baseline.h"
#include "treadle/ml/linear/linear_regression.h"
#include "treadle/ml/linear/logistic_regression.h"
#include "treadle/ml/metrics.h"
#include "treadle/ml/pca.h"
#include "treadle/ml/pipeline.h"
#include "treadle/ml/preprocessing/encoders.h"
#include "treadle/ml/preprocessing/scalers.h"
#include "treadle/ml/registry.h"
#include "treadle/ml/selection/validation.h"
#include "treadle/ml/state.h"
#include "treadle/ml/svm.h"
#include "treadle/optim/sgd.h"

namespace treadle::ml {
namespace {

using testing::all_close;
using testing::dataset;
using Doubles = std::vector<double>;
using Words = std::vector<std::string>;

Tensor list(const Doubles& values) { return host_tensor(values); }
Tensor table(const Doubles& values, int64_t width = 1) {
  return host_tensor(values, {std::ssize(values) / width, width});
}

std::unique_ptr<Estimator> make(const char* name, const Settings& settings = {}) {
  return make_estimator(name, tasks_of(name)[0], settings);
}

TEST(Options, TakeValuesUpToTheirBounds) {
  const std::tuple<const char*, const char*, Words, Words> cases[] = {
      {"boosting", "max_bins", {"2", "255"}, {"1", "256", "2.0", "2x", ""}},
      {"boosting", "max_features", {"1e-09", "1"}, {"0", "1.01", "nan"}},
      {"boosting", "max_depth", {"1", "none"}, {"0", "auto"}},
      {"boosting", "loss", {"log_loss"}, {"squared_error"}},
      {"tree", "max_features", {"1", "1.0", "1e-05", "2147483647", "log2"}, {"0", "0.0", "2.0", "2147483648"}},
      {"tree", "class_weight", {"1,1000000000", "1e-20", "1e+20", "balanced"}, {"1,1.1e9", "9e-21", "2e20", "", "1,x"}},
      {"svm", "gamma", {"0", "0.5", "auto", "scale"}, {"-0.5"}},
      {"pca", "n_components", {"1", "2", "0.5", "none"}, {"0", "1.0", "1.5"}},
      {"naive-bayes", "priors", {"0,1", "0.5,0.500005", "none"}, {"-0.5,1.5", "0.5,0.6", "0.5,0.4"}},
      {"one-hot", "columns", {"[0,3]", "[]", "all"}, {"-1", "0.5", "1e15", "(0]", "[0)"}},
      {"robust-scaler", "quantile_range", {"0,100"}, {"-1,50", "50,101", "50,50", "1,2,3"}},
      {"ridge", "positive", {"true", "false"}, {"2", "yes"}},
  };
  for (const auto& [name, option, good, bad] : cases) {
    const auto estimator = make(name);
    for (const std::string& value : good) {
      EXPECT_EQ(
          std::ranges::count(estimator->set_option(option, value).settings(), Settings::value_type(option, value)), 1)
          << option << "=" << value;
    }
    const Settings before = estimator->settings();
    for (const std::string& value : bad) EXPECT_ERROR(estimator->set_option(option, value), option, "must be") << value;
    EXPECT_EQ(estimator->settings(), before);
  }
  EXPECT_EQ(make("ridge", {{"positive", "1"}, {"fit_intercept", "0"}})->settings(),
            make("ridge", {{"positive", "True"}, {"fit_intercept", "false"}})->settings());
  EXPECT_ERROR(make("boosting", {{"max_features", "2"}}), "must be a number above 0 and at most 1, not \"2\".");
  EXPECT_ERROR(make("baseline", {{"x", "2"}}), "Its options are: none.");
  EXPECT_ERROR(Pca({.solver = PcaSolver{7}}).fit(table({1, 2})), "svd_solver must be one of auto, full", "not \"7\"");
}

TEST(Options, EveryMethodTakesJobsAndASeed) {
  EXPECT_EQ(make("baseline", {{"n_jobs", "3"}})->threads(), 3);
  EXPECT_EQ(make("baseline", {{"n_jobs", "3"}, {"n_jobs", "-1"}, {"random_state", "5"}})->threads(), 0);
  EXPECT_EQ(make("kmeans")->set_threads(2).set_seed(5).clone()->threads(), 2);
  EXPECT_EQ(make("kmeans")->set_seed(5).settings().back().second, "5");
  EXPECT_ERROR(make("baseline", {{"random_state", "-1"}}), "random_state must be");
  EXPECT_EQ(make("baseline")->set_threads(ThreadPool::max_workers).threads(), ThreadPool::max_workers);
  for (const int threads : {-1, ThreadPool::max_workers + 1}) {
    EXPECT_ERROR(make("baseline")->set_threads(threads), "The number of threads must be from 1");
  }
}

TEST(Matrices, AreReadFromEveryRealDtype) {
  const auto read = [](DType dtype, const std::vector<uint8_t>& bytes) {
    const Tensor tensor = Tensor::on_host({{1, 1}, dtype});
    tensor.write_bytes(std::as_bytes(std::span(bytes)));
    return Matrix(tensor).at(0, 0);
  };
  EXPECT_EQ(read(DType::f16, {0x00, 0xC1}), -2.5);
  EXPECT_EQ(read(DType::bf16, {0x20, 0xC0}), -2.5);
  EXPECT_EQ(read(DType::i32, {0xFE, 0xFF, 0xFF, 0xFF}), -2);
  EXPECT_EQ(read(DType::i16, {0xFE, 0xFF}), -2);
  EXPECT_EQ(read(DType::i8, {0xFE}), -2);
  EXPECT_EQ(read(DType::u8, {0xFE}), 254);
  EXPECT_EQ(read(DType::boolean, {1}), 1);
  EXPECT_ERROR(read(DType::c64, std::vector<uint8_t>(8)), "x must hold real numbers, but its dtype is c64.");
  constexpr int64_t most = int64_t{1} << 53;
  EXPECT_EQ(to_doubles(host_tensor<int64_t>({most, -most})), (Doubles{0x1p53, -0x1p53}));
  for (const int64_t value : {most + 1, -most - 1}) {
    EXPECT_ERROR(to_doubles(host_tensor<int64_t>({value})), "which f64 cannot hold exactly");
  }
  EXPECT_ERROR(Matrix(Tensor()), "x is undefined.");
  const Tensor repacked = table({1});
  repacked.storage()->layout = Layout::matrix;
  EXPECT_ERROR(to_doubles(repacked), "is not in the host's memory");
}

TEST(Matrices, ShareWhatTheyCanAndGiveRows) {
  const Tensor x = table({1, 2, 3, 4}, 2);
  EXPECT_EQ(Matrix(x).tensor().host_data(), x.host_data());
  const Matrix single = Matrix(x).as(DType::f32);
  EXPECT_EQ(single.as(DType::f64).tensor().read<double>(), (Doubles{1, 2, 3, 4}));
  EXPECT_ERROR(single.as(DType::i32), "A matrix is f32 or f64, not i32.");
  EXPECT_EQ(take_rows(single.tensor(), std::vector<int64_t>{1}).read<float>(), (std::vector<float>{3, 4}));
  EXPECT_EQ(to_doubles(take_rows(x.transpose(0, 1), std::vector<int64_t>{1, 0})), (Doubles{2, 4, 1, 3}));
  for (const int64_t row : {-1, 2}) EXPECT_ERROR(take_rows(x, std::vector{row}), "has no row " + std::to_string(row));
  EXPECT_ERROR(to_column(x, "y"), "y must have one value for each row, but is f64 [2, 2].");
}

TEST(Fitting, RefusesValuesWhoseSquaresWouldOverflow) {
  for (const char* name : {"tree", "boosting", "svm"}) {
    const auto model = make_estimator(name, Task::regress);
    EXPECT_TRUE(model->fit(table({0, 1}), list({0, 1e100})).fitted());
    EXPECT_ERROR(model->fit(table({0, 1}), list({0, -2e100})), name, "y is -2e+100 in row 1");
  }
  EXPECT_TRUE(SVR().fit(table({0, 1e15}), list({0, 1})).fitted());
  EXPECT_ERROR(SVR().fit(table({0, 0, 0, 0, 0, 2e15}, 3), list({0, 1})), "in row 1, column 2. Put a scaler before it.");
  const auto neighbour = make("knn", {{"n_neighbors", "2"}, {"algorithm", "brute"}});
  EXPECT_ERROR(neighbour->fit(table({0, 2e150}), list({0, 1})), "too large for distances");
  EXPECT_ERROR(neighbour->fit(table({0, 1e150}), list({0, 1})).predict(table({0, 1e200})), "row 1 of x is too far");
  EXPECT_ERROR(make_estimator("boosting", Task::regress, {{"learning_rate", "1e100"}, {"min_samples_leaf", "1"}})
                   ->fit(table({0, 1}), list({0, 1})),
               "boosting diverged");
}

TEST(Fitting, RefusesOptionsThatDoNotSuitTheDataOrEachOther) {
  const auto fit = [](const char* name, const Settings& settings) {
    return make(name, settings)->fit(table({1, 5, 2, 5, 3, 6, 4, 7}, 2), list({0, 0, 1, 1})).fitted();
  };
  EXPECT_ERROR(fit("tree", {{"class_weight", "1,2,3"}}), "class_weight has 3 weights, but y has 2 classes.");
  EXPECT_ERROR(fit("naive-bayes", {{"priors", "1"}}), "1 priors for 2 classes");
  EXPECT_ERROR(fit("naive-bayes", {{"var_smoothing", "0"}}), "column 1 is constant within a class");
  EXPECT_ERROR(fit("forest", {{"bootstrap", "false"}, {"max_samples", "2"}}), "max_samples needs bootstrap=true");
  EXPECT_ERROR(fit("pca", {{"svd_solver", "randomized"}, {"n_components", "0.5"}}), "needs a whole number");
  EXPECT_TRUE(fit("pca", {{"svd_solver", "randomized"}, {"n_components", "1"}}));
  EXPECT_TRUE(fit("kmeans", {{"n_clusters", "4"}}));
  EXPECT_ERROR(Pca().fit(table({1, 2}, 2)), "pca needs at least two rows.");
  EXPECT_ERROR(Baseline(Task::cluster), "can classify or regress, not cluster");

  const Training training{.optimizer = optimizer_of<optim::Sgd>(optim::SgdOptions{}), .epochs = 1, .batch_rows = 1};
  const auto train = [](auto model) { return model.fit(table({1, 2}), list({0, 1})), model.iterations(); };
  EXPECT_EQ(train(LogisticRegression({.penalty = Penalty::none, .training = training})), 2);
  for (LogisticRegressionOptions options : std::vector<LogisticRegressionOptions>{
           {.c = 2}, {.penalty = Penalty::l2}, {.l1_ratio = 0}, {.class_weight = ClassWeightRule::balanced}}) {
    options.training = training;
    EXPECT_ERROR(train(LogisticRegression(options)), "a Training takes no penalty or class_weight");
  }
  EXPECT_ERROR(train(LinearRegression({.positive = true, .training = training})), "no penalty or `positive`");
  EXPECT_ERROR(train(LinearRegression({.training = Training{training.optimizer, {}, {}, 0}})), "at least one epoch");
  EXPECT_ERROR(train(LinearRegression({.training = Training{training.optimizer, {}, {}, 1, 0}})), "one row in a batch");
}

TEST(Asking, AnEstimatorForWhatItDoesNotDoIsAnError) {
  const Tensor x = table({0, 0, 1, 1, 3, 3}, 2);
  StandardScaler scaler;
  EXPECT_ERROR(scaler.fit(x).predict(x), "standard-scaler (transform) does not predict.");
  EXPECT_ERROR(scaler.score(x), "does not have a score");
  EXPECT_ERROR(SVR().transform(x), "svm (regress) does not transform.");
  EXPECT_ERROR(SVR().class_scores(x), "has no classes to score");
  Pca pca({.components = 1});
  EXPECT_ERROR(pca.fit(x).score(x), "a direction has no variance");
  EXPECT_ERROR(pca.score(x.slice(0, 0, 0)), "a score needs at least one row");
  EXPECT_ERROR(pca.inverse_transform(x), "the scores have 2 columns, but there are 1 components");
  EXPECT_ERROR(Pca().fit(x).score(x), "a direction has no variance");
  EXPECT_ERROR(LabelEncoder().fit({}), "needs at least one label");
  for (const double code : {-1.0, 0.5, 2.0}) {
    EXPECT_ERROR(LabelEncoder().fit(Words{"a", "b"}).inverse_transform(list({code})), "one of the 2 labels");
  }
}

TEST(Pipelines, NameTheirStepsAndAnswerAsTheLast) {
  Pipeline pipeline;
  EXPECT_ERROR(pipeline.fit(table({1})), "it has no steps");
  EXPECT_ERROR(pipeline.add(nullptr), "the step is null");
  pipeline.set_threads(3);
  pipeline.add(StandardScaler(), "first");
  EXPECT_EQ(pipeline.step(0).threads(), 3);
  for (const char* name : {"first", "a.b"}) EXPECT_ERROR(pipeline.add(Pca(), name), "is taken or has a dot");
  EXPECT_ERROR(pipeline.step(1), "it has only 1 steps");
  EXPECT_ERROR(pipeline.step("last"), "no step is named \"last\". The steps are: first.");
  pipeline.add(make("kmeans", {{"n_clusters", "1"}}));
  EXPECT_DOUBLE_EQ(pipeline.fit(table({10, 30})).score(table({50})), -9);
  EXPECT_EQ(to_doubles(pipeline.transform(table({50}))), Doubles{3});
  EXPECT_FALSE(pipeline.traits().keeps_columns);

  Pipeline line = make_pipeline(StandardScaler(), LinearRegression());
  line.fit(table({0, 0, 1, 0, 0, 1, 1, 1}, 2), list({0, 1, 3, 4}));
  EXPECT_TRUE(all_close(line.feature_importances(), {0.25, 0.75}, 1e-12));
}

/// The state with other values in the tensor of this name.
template <class T>
State with(State state, std::string_view name, const std::vector<T>& values, const Shape& shape = {}) {
  for (auto& [own, tensor] : state.tensors) {
    if (own == name) tensor = host_tensor(values, shape);
  }
  return state;
}

State saved(const char* name, const Settings& settings = {}) {
  return make(name, settings)->fit(table({1, 2, 3, 4}), list({0, 0, 1, 1})).save();
}

TEST(SavedStates, MustBeOfTheSameKindWithSoundClasses) {
  EXPECT_ERROR(Pca().load(saved("baseline")), "pca cannot load the state of baseline.");
  EXPECT_ERROR(Baseline(Task::regress).load(saved("baseline")),
               "baseline (regress) cannot load a state for \"classify\"");
  for (const Doubles& classes : {Doubles{}, {1, 0}, {1, 1}, {0, INFINITY}}) {
    EXPECT_ERROR(restore_estimator(with(saved("baseline"), "classes", classes)), "classes are impossible");
  }
  EXPECT_ERROR(restore_estimator(with(saved("logistic"), "classes", Doubles{0})), "cannot have only one class");
  EXPECT_ERROR(restore_estimator(with(saved("boosting"), "classes", Doubles{0})), "do not go together");
  State three = with(saved("boosting", {{"max_iter", "2"}}), "classes", Doubles{0, 1, 2});
  EXPECT_ERROR(restore_estimator(with(three, "learned.constants", Doubles(3))), "do not go together");
  three.tensors.erase(three.tensors.begin());
  EXPECT_ERROR(restore_estimator(three), "The tensor classes is missing.");
  EXPECT_ERROR(restore_estimator(with(saved("pca"), "learned.variances", Doubles{})), "there is no component");
  EXPECT_EQ(restore_estimator(saved("svm", {{"max_iter", "0"}}))->warnings().size(), 1U);
}

TEST(SavedStates, HaveEveryIndexChecked) {
  for (const int64_t count : {-1, 5}) {
    EXPECT_ERROR(restore_estimator(with(saved("one-hot"), "learned.counts", std::vector{count})),
                 "column 0 are impossible");
  }
  EXPECT_ERROR(restore_estimator(with(saved("one-hot"), "learned.categories", Doubles{1, NAN, 3, 4})), "impossible");
  for (const double target : {-1.0, 0.5, 2.0}) {
    const State state = with(saved("knn", {{"n_neighbors", "1"}}), "learned.targets", Doubles{0, 0, 1, target});
    EXPECT_ERROR(restore_estimator(state), "a saved target is impossible");
  }

  const State svm = saved("svm", {{"kernel", "linear"}});  // one vector
  for (const int32_t index : {-1, 1}) {
    EXPECT_ERROR(restore_estimator(with(svm, "learned.indices", std::vector{index})), "support vectors are damaged");
  }
  EXPECT_ERROR(restore_estimator(with(svm, "learned.ends", std::vector<int64_t>{0})), "support vectors are damaged");
  EXPECT_ERROR(restore_estimator(with(svm, "learned.gamma", Doubles{-1})), "support vectors are damaged");
  EXPECT_TRUE(restore_estimator(with(svm, "learned.gamma", Doubles{0}))->fitted());

  const auto linked = [](int32_t feature, int32_t child, int32_t leaf) {  // a root with two leaves
    const std::vector<int32_t> links{feature, child, 0, -1, leaf, 0, -1, 1, 0};
    return restore_estimator(with(saved("tree"), "learned.links", links, {3, 3}))->predict(table({1})).read<double>();
  };
  EXPECT_EQ(linked(0, 1, 1), Doubles{1});
  for (const int32_t feature : {-2, 1}) EXPECT_ERROR(linked(feature, 1, 0), "a column that does not exist");
  for (const int32_t child : {0, 2}) EXPECT_ERROR(linked(0, child, 0), "a node leads astray");
  for (const int32_t leaf : {-1, 2}) EXPECT_ERROR(linked(0, 1, leaf), "a node leads astray");
  const auto sized = [](int64_t nodes, int64_t leaves) {
    return restore_estimator(with(saved("tree"), "learned.sizes", std::vector{nodes, leaves}, {1, 2}));
  };
  for (const int64_t nodes : {0, 4}) EXPECT_ERROR(sized(nodes, 2), "a count of nodes is impossible");
  for (const int64_t leaves : {0, 3}) EXPECT_ERROR(sized(3, leaves), "a count of leaves is impossible");
  EXPECT_ERROR(restore_estimator(with(saved("tree"), "learned.values", Doubles(6), {3, 2})),
               "do not match the contents");
}

TEST(Metrics, HaveScikitLearnsAnswersAtTheirEdges) {
  const Tensor zeros = list({0, 0, 0});
  const Tensor ones = list({1, 1, 1});
  EXPECT_EQ(f1_score(ones, ones), 1);
  EXPECT_EQ(f1_score(zeros, zeros), 0);
  EXPECT_EQ(precision(list({0, 1, 1}), zeros), 0);
  EXPECT_EQ(balanced_accuracy(ones, list({1, 1, 0})), 2.0 / 3);
  EXPECT_EQ(matthews_correlation(ones, ones), 0);
  EXPECT_EQ(adjusted_rand_score(ones, zeros), 1);
  EXPECT_EQ(adjusted_rand_score(list({0, 0, 1}), ones), 0);
  EXPECT_EQ(normalized_mutual_information(ones, zeros), 1);
  EXPECT_NEAR(log_loss(list({0, 1}), table({1, 0, 1, 0}, 2)), 26 * std::log(2), 1e-12);
  EXPECT_EQ(roc_auc(list({0, 1, 1}), table({0.5, 0.2, 0.9})), 0.5);
  EXPECT_EQ(roc_auc(list({0, 1, 1}), table({0, 0.1, 0, 0.2, 0, 0.9}, 2)), 1);
  EXPECT_NEAR(silhouette_score(table({0, 1, 5}), list({0, 0, 1})), (4.0 / 5 + 3.0 / 4) / 3, 1e-15);
  EXPECT_EQ(silhouette_score(table({2, 2, 2}), list({0, 0, 1})), 0);
  EXPECT_EQ(calinski_harabasz_score(table({2, 2, 5}), list({0, 0, 1})), 1);
  EXPECT_EQ(davies_bouldin_score(table({1, 3, 2}), list({0, 0, 1})), 0);
}

TEST(Metrics, RefuseShapesAndLabelsThatDoNotFit) {
  EXPECT_ERROR(log_loss(list({0, 1}), table({1, 0, 0, 1, 0, 0}, 3)), "but has 3 for 2");
  EXPECT_ERROR(log_loss(list({0}), table({1})), "at least two classes, but has 1 for 1");
  EXPECT_ERROR(log_loss(list({0, 2}), table({1, 0, 0, 1}, 2), {0, 1}), "the label 2 in row 1 is not among the classes");
  EXPECT_ERROR(log_loss(list({1}), table({2, -1}, 2), {0, 1}), "-1 in row 0 is no probability");
  EXPECT_ERROR(silhouette_score(table({0, NAN, 2}), list({0, 0, 1})), "missing or infinite");
  EXPECT_ERROR(silhouette_score(table({0, 1}), list({0, 1})), "has 2 for 2 rows");
  Doubles many(10'001);
  for (size_t i = 0; i < many.size(); ++i) many[i] = static_cast<double>(i);
  EXPECT_ERROR(confusion_matrix(list(many), list(many)), "10001 labels, over the limit of 10000");
}

TEST(Splits, LeaveARowOnEachSide) {
  EXPECT_EQ(split_rows(4, {.test_size = 0.01}).test.size(), 1U);
  EXPECT_EQ(split_rows(4, {.test_size = 0.75}).train.size(), 1U);
  for (const double share : {0.0, 0.76}) EXPECT_ERROR(split_rows(4, {.test_size = share}), "leaves one side empty");
  EXPECT_ERROR(split_rows(4, {.shuffle = false, .stratify = true}), "must shuffle");
  EXPECT_EQ(k_fold(2, {.folds = 2}).size(), 2U);
  EXPECT_ERROR(k_fold(2, {.folds = 1}), "2 rows cannot make 1 folds");
}

TEST(Validation, TakesGivenSplitsAndGathersWarningsOnce) {
  const Tensor x = table({0, 0, 0, 0});
  const Tensor y = list({1, 3, 5, 11});
  const Baseline mean(Task::regress);
  ValidationOptions options{.splits = {{{0, 1}, {2}}, {{0, 1}, {3}}}, .scorer = make_scorer("neg_max_error")};
  const Validation found = cross_validate(mean, x, y, options);
  EXPECT_EQ((Doubles{found.mean, found.deviation}), (Doubles{-6, 3}));
  EXPECT_ERROR(cross_validated_predictions(mean, x, y, options), "must test each row exactly once");
  options.scorer = [](const Estimator&, const Tensor&, const Tensor&) { return double{NAN}; };
  EXPECT_ERROR(cross_validate(mean, x, y, options), "fold 1 of 2: The score is NaN.");
  EXPECT_EQ(cross_validate(SVR({.max_iterations = 0}), x, y, {.folds = 2}).warnings.size(), 1U);
}

TEST(Validation, AGridIsCheckedFirstAndTheFirstOfEqualsWins) {
  const auto& [x, y] = dataset("iris");
  const Baseline common(Task::classify);
  EXPECT_EQ(grid_search(common, {{"random_state", {"1", "2"}}}, x, y).best, 0U);
  EXPECT_ERROR(grid_search(common, {{"n_jobs", {}}}, x, y), "n_jobs has no value to try");
  EXPECT_ERROR(grid_search(common, {{"n_jobs", Words(1000, "1")}, {"random_state", Words(1001, "x")}}, x, y),
               "over 1,000,000 combinations");
  EXPECT_ERROR(grid_search(common, {{"n_jobs", Words(1000, "1")}, {"random_state", Words(1000, "x")}}, x, y),
               "random_state must be");
  const auto model = make("baseline");
  EXPECT_EQ(permutation_importance(model->fit(x, y), x, y, {.repeats = 1}).deviations, Doubles(4));
  EXPECT_ERROR(permutation_importance(*model, x, y, {.repeats = 0}), "repeats must be at least 1");
  EXPECT_ERROR(permutation_importance(*model, x, y, {.groups = {{-1}}}), "a group is [-1]");
}

}  // namespace
}  // namespace treadle::ml
