#include "treadle/ml/pca.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/ml/decompositions.h"
#include "treadle/ml/factor.h"
#include "treadle/ml/moments.h"
#include "treadle/ml/numpy_random.h"
#include "treadle/ml/state.h"
#include "treadle/ml/statistics.h"
#include "treadle/sci/dense.h"

namespace treadle::ml {
namespace {

double sum_of(const std::vector<double>& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

void make_largest_positive(std::span<double> vector) {
  if (std::ranges::max(vector, {}, [](double value) { return std::abs(value); }) >= 0) return;
  for (double& value : vector) value = -value;
}

bool parse_components(std::string_view text, std::optional<double>& components) {
  const std::optional<double> number = parse_number(text);
  if (number ? *number <= 0 || (*number > 1 && *number != std::floor(*number)) : text != "none") return false;
  if (number == 1 && text != "1") return false;  // "1.0" could mean all of the variance
  components = number;
  return true;
}

}  // namespace

void Pca::bind_options(OptionList& list) {
  list.add({"n_components", "a whole number of at least 1, a share between 0 and 1, or none",
            [this] { return options_.components ? number_text(*options_.components) : "none"; },
            [this](std::string_view text) { return parse_components(text, options_.components); }});
  list.add("whiten", options_.whiten);
  list.add("svd_solver", options_.solver, {"auto", "full", "covariance_eigh", "randomized"});
  list.add("iterated_power", options_.iterated_power, Range::at_least(0), "auto");
  list.add("n_oversamples", options_.oversamples, Range::at_least(1));
  list.add_seed(options_.seed);
}

PcaSolver Pca::chosen_solver(const Matrix& x) const {
  const double count = options_.components.value_or(0);
  if (options_.solver == PcaSolver::randomized && count < 1) {
    fail(ErrorKind::invalid_argument, "pca: the randomized solver needs a whole number for n_components.");
  }
  if (options_.solver != PcaSolver::automatic) return options_.solver;
  if (x.columns() <= 1000 && x.rows() >= 10 * x.columns()) return PcaSolver::covariance;
  if (std::max(x.rows(), x.columns()) <= 500) return PcaSolver::full;
  if (count >= 1 && count < 0.8 * static_cast<double>(std::min(x.rows(), x.columns()))) return PcaSolver::randomized;
  return x.rows() > x.columns() ? PcaSolver::covariance : PcaSolver::full;
}

Spectrum Pca::decompose(const Matrix& x, ThreadPool& pool) {
  const PcaSolver solver = chosen_solver(x);
  const auto rows = static_cast<double>(x.rows());
  if (solver == PcaSolver::covariance) {
    const Scatter scatter = scatter_of(x, {}, x.dtype(), pool, "pca");
    means_ = scatter.means;
    total_variance_ = 0;
    for (int64_t j = 0; j < features(); ++j) total_variance_ += scatter.products[j * features() + j] / (rows - 1);
    const auto count = static_cast<int64_t>(options_.components.value_or(0));
    return Decomposer(pool.workers()).leading_eigen(scatter.products, features(), count > 0 ? count : features());
  }
  const Moments moments = column_moments(x, pool, "pca");
  means_ = moments.means;
  total_variance_ = sum_of(moments.variances) * rows / (rows - 1);
  if (solver == PcaSolver::randomized) return iterate_subspace(x, pool);
  Spectrum spectrum = Decomposer(pool.workers()).singular(centered(x, means_), features());
  for (double& value : spectrum.values) value *= value;
  return spectrum;
}

// Each pass over the rows multiplies a few vectors by the scatter matrix, which is never formed (Halko and others).
Spectrum Pca::iterate_subspace(const Matrix& x, ThreadPool& pool) const {
  const auto count = static_cast<int64_t>(*options_.components);
  const int64_t size = std::min(count + options_.oversamples, features());
  const int powers = options_.iterated_power.value_or(10 * count < std::min(x.rows(), features()) ? 7 : 4);
  const Decomposer decomposer(pool.workers());
  NumpyRandom random(options_.seed);
  std::vector<double> image(size * features());
  for (double& value : image) value = 2 * random.uniform() - 1;
  std::vector<double> basis;
  for (int64_t pass = 0; pass < int64_t{powers} + 2; ++pass) {
    basis = decomposer.orthonormal(image, features());
    image = normal_product(x, means_, basis, {}, pool);
  }
  const Matrix images(host_tensor(image, {size, features()}));
  Spectrum spectrum = decomposer.eigen(Factor(basis, std::vector<double>(size)).apply(images, pool), size);
  const std::vector<double> mixtures = std::exchange(spectrum.vectors, std::vector<double>(basis.size()));
  for (int64_t i = 0; i < size * size; ++i) {
    sci::add_scaled(std::span(spectrum.vectors).subspan(i / size * features(), features()), mixtures[i],
                    std::span(basis).subspan(i % size * features(), features()));
  }
  return spectrum;
}

size_t Pca::kept_count(const std::vector<double>& variances, size_t most) const {
  const double wanted = options_.components.value_or(static_cast<double>(most));
  if (wanted >= 1) return static_cast<size_t>(wanted);
  size_t count = 1;
  for (double kept = variances[0]; count < most && kept <= wanted * total_variance_;) kept += variances[count++];
  return count;
}

void Pca::learn(const Examples& examples, ThreadPool& pool) {
  const int64_t rows = examples.x.rows();
  const int64_t most = std::min(rows, features());
  if (rows < 2) fail(ErrorKind::invalid_argument, "pca needs at least two rows.");
  if (options_.components.value_or(0) > static_cast<double>(most)) {
    fail(ErrorKind::invalid_argument, "pca: {} rows of {} columns have at most {} components. Lower n_components.",
         rows, features(), most);
  }
  Spectrum spectrum = decompose(examples.x, pool);
  variances_ = std::move(spectrum.values);
  for (double& variance : variances_) variance = std::max(variance, 0.0) / static_cast<double>(rows - 1);
  const size_t count = kept_count(variances_, most);
  variances_.resize(count);
  components_ = std::move(spectrum.vectors);
  components_.resize(count * features());
  for (size_t k = 0; k < count; ++k) make_largest_positive(std::span(components_).subspan(k * features(), features()));
  const auto others = static_cast<double>(most - count);
  noise_variance_ = others > 0 ? std::max(total_variance_ - sum_of(variances_), 0.0) / others : 0;
}

void Pca::save_learned(State& state) const {
  state.put("components", components_, {std::ssize(variances_), features()});
  state.put("means", means_);
  state.put("variances", variances_);
  state.put<double>("total_and_noise", {total_variance_, noise_variance_});
}

void Pca::load_learned(const State& state) {
  variances_ = state.get<double>("variances");
  if (variances_.empty()) fail(ErrorKind::invalid_data, "pca: there is no component.");
  components_ = state.get<double>("components", {std::ssize(variances_), features()});
  means_ = state.get<double>("means", {features()});
  const std::vector<double> both = state.get<double>("total_and_noise", {2});
  total_variance_ = both[0];
  noise_variance_ = both[1];
}

std::vector<double> Pca::explained_variance_ratios() const {
  std::vector<double> ratios = variances_;
  for (double& ratio : ratios) ratio = total_variance_ > 0 ? ratio / total_variance_ : 0;
  return ratios;
}

// A component without variance is rounding, which is not blown up.
double Pca::unit(size_t component) const {
  return options_.whiten && variances_[component] > 1e-28 * variances_[0] ? std::sqrt(variances_[component]) : 1;
}

Tensor Pca::transform_rows(const Matrix& x, ThreadPool& pool) const {
  std::vector<double> weights = components_;
  for (size_t i = 0; i < weights.size(); ++i) weights[i] /= unit(i / features());
  const std::vector<double> scores = Factor(weights, offsets_for_center(weights, means_)).apply(x, pool);
  require_finite(scores, "pca");
  return host_tensor(scores, {x.rows(), std::ssize(variances_)});
}

Tensor Pca::inverse_transform(const Tensor& scores) const {
  require_fitted();
  const Matrix rows(scores, "pca: the scores");
  const int64_t count = std::ssize(variances_);
  if (rows.columns() != count) {
    fail(ErrorKind::invalid_argument, "pca: the scores have {} columns, but there are {} components.", rows.columns(),
         count);
  }
  std::vector<double> weights(components_.size());
  for (int64_t k = 0; k < count; ++k) {
    for (int64_t j = 0; j < features(); ++j) weights[j * count + k] = components_[k * features() + j] * unit(k);
  }
  ThreadPool pool(workers_for(rows.rows()));
  return host_tensor(Factor(weights, means_).apply(rows, pool), {rows.rows(), features()});
}

double Pca::score_rows(const Matrix& x, ThreadPool& pool) const {
  const size_t count = variances_.size();
  const auto others = static_cast<double>(features() - count);
  if (variances_.back() <= 1e-14 * variances_[0] || (others > 0 && noise_variance_ <= 1e-14 * variances_[0])) {
    fail(ErrorKind::numeric, "pca: a direction has no variance, so there is no likelihood. Lower n_components.");
  }
  const auto mean_square = [](const Moments& moments, size_t j, double center) {
    return moments.variances[j] + std::pow(moments.means[j] - center, 2);
  };
  const Moments of_columns = column_moments(x, pool, "pca");
  const Moments of_scores = column_moments(Matrix(transform_rows(x, pool)), pool, "pca");
  double outside = 0;  // the mean squared distance from the components' span
  for (int64_t j = 0; j < features(); ++j) outside += mean_square(of_columns, j, means_[j]);
  double deviance = static_cast<double>(features()) * std::log(2 * std::numbers::pi);
  for (size_t k = 0; k < count; ++k) {
    const double square = mean_square(of_scores, k, 0) * unit(k) * unit(k);
    deviance += square / variances_[k] + std::log(variances_[k]);
    outside -= square;
  }
  if (others > 0) deviance += outside / noise_variance_ + others * std::log(noise_variance_);
  return -deviance / 2;
}

}  // namespace treadle::ml
