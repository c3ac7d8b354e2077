// Trains a small convolutional network to tell four shapes apart, anywhere in a noisy image.
#include <cstdio>
#include <random>

#include "treadle/core/autograd.h"
#include "treadle/core/program.h"
#include "treadle/devices/devices.h"
#include "treadle/nn/channel_norm.h"
#include "treadle/nn/convolution.h"
#include "treadle/nn/linear.h"
#include "treadle/nn/new_parameters.h"
#include "treadle/ops/elementwise/activation.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/training/dropout.h"
#include "treadle/ops/window/pool.h"
#include "treadle/optim/adamw.h"
#include "treadle/optim/loss.h"
#include "treadle/optim/schedule.h"

using namespace treadle;

constexpr int batch = 32, side = 12, steps = 200;

/// Fills `images` with a plus, a cross, a diamond or a Z each, all of about as many pixels, and returns which.
std::vector<int32_t> draw(const Tensor& images, std::mt19937& random) {
  const char* shapes[] = {"..#....#..#####..#....#..", "#...#.#.#...#...#.#.#...#", "..#...#.#.#...#.#.#...#..",
                          ".###....#...#...#....###."};
  std::vector<float> pixels(images.count());
  for (float& pixel : pixels) pixel = static_cast<float>(random() % 1000) / 1000 - 0.5f;
  std::vector<int32_t> classes(batch);
  for (int i = 0; i < batch; ++i) {
    classes[i] = static_cast<int32_t>(random() % 4);
    const size_t top = random() % (side - 4), left = random() % (side - 4);
    for (int j = 0; j < 25; ++j) pixels[(i * side + top + j / 5) * side + left + j % 5] += shapes[classes[i]][j] == '#';
  }
  images.write(pixels);
  return classes;
}

int main() {
  const std::shared_ptr<Backend> device = open_device({.device = "cpu"}).backend;
  NewParameters source(*device);
  const Weights weights(source);
  const Conv2d first(weights / "first", {.in = 1, .out = 8, .size = 3, .padding = 1, .bias = false});
  const BatchNorm norm(weights / "norm", 8);
  const Conv2d second(weights / "second", {.in = 8, .out = 32, .size = 3, .padding = 1});
  const Linear head(weights / "head", {.in = 32, .out = 4, .bias = true});
  const auto forward = [&](const Tensor& images, const Tensor& step) {  // without a step, it predicts
    Tensor x = first(images);
    x = max_pool2d(activate(step.defined() ? norm.train(x) : norm(x), Activation::relu));
    x = max_pool2d(activate(second(x), Activation::relu), {.size = side / 2}).reshape({batch, 32});
    return head(dropout(x, step, {.rate = 0.1}));
  };

  optim::AdamW optimizer(optim::learned(source.tensors()));
  const optim::Schedule schedule{.peak = 0.02, .warmup_steps = 10, .total_steps = steps};
  const Tensor images = Tensor::zeros({{batch, 1, side, side}}, *device);
  const Tensor classes = Tensor::zeros({{batch}, DType::i32}, *device);
  Program train = Program::capture(*device, [&] {
    const Tensor loss = optim::CrossEntropy()(forward(images, optimizer.step_counter()), classes);
    optimizer.step(gradients(loss, optimizer.values()));
    return std::vector{loss};
  });

  std::mt19937 random(1);
  for (int step = 0; step < steps; ++step) {
    classes.write(draw(images, random));
    optimizer.set_learning_rate(schedule(step));
    train.run();
    if (step % 40 == 0) std::printf("step %3d  loss %.3f\n", step, train.outputs()[0].read<float>()[0]);
  }

  const NoGradient predicting;
  int right = 0;
  for (int round = 0; round < 10; ++round) {
    const std::vector<int32_t> truth = draw(images, random);
    const std::vector<int32_t> guesses = argmax(forward(images, {})).read<int32_t>();
    for (int i = 0; i < batch; ++i) right += guesses[i] == truth[i];
  }
  std::printf("%d of %d new images right\n", right, 10 * batch);
  return right >= 9 * batch ? 0 : 1;
}
