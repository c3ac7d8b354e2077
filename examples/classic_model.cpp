// Fits a random forest that tells whether a point lies in a circle, and scores it on points that it has not seen.
#include <treadle/ml/forest.h>
#include <treadle/ml/selection/splits.h>

#include <iostream>
#include <random>

using namespace treadle;

int main() {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> coordinate(-1, 1);
  std::vector<double> points, inside;
  for (int row = 0; row < 2000; ++row) {
    const double a = coordinate(random), b = coordinate(random);
    points.insert(points.end(), {a, b});
    inside.push_back(a * a + b * b < 0.64 ? 1 : 0);
  }
  const Tensor x = ml::host_tensor(points, {2000, 2}), y = ml::host_tensor(inside);

  const auto [x_train, x_test, y_train, y_test] = ml::train_test_split(x, y, {.seed = 1});
  ml::RandomForestClassifier forest({.trees = 100, .seed = 1});
  std::cout << "accuracy " << forest.fit(x_train, y_train).score(x_test, y_test) << "\n";
}
