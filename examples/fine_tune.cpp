// Trains a LoRA on a file of chats, and puts a question to the model with it.
#include <treadle/base/error.h>
#include <treadle/engine/engine.h>
#include <treadle/train/trainer.h>

#include <iostream>

using namespace treadle;

int main(int count, char** arguments) try {
  if (count != 4) throw Error(ErrorKind::invalid_argument, "usage: fine_tune CHATS.jsonl ADAPTER_FOLDER QUESTION");
  const std::string model = "HuggingFaceTB/SmolLM2-135M-Instruct";
  const std::string adapter = arguments[2];

  train::Trainer trainer({.model = model,
                          .data = arguments[1],
                          .output = adapter,
                          .trainable = {.lora_rank = 8},
                          .steps = 12,
                          .batch_tokens = 32,
                          .learning_rate = 2e-3});
  for (const train::StepMetrics& step : trainer.run().steps) std::cout << "loss " << step.loss << "\n";

  Engine engine(load_model(model, {.adapters = {adapter}}));
  std::cout << engine.chat({{"user", arguments[3]}}, {.max_tokens = 16, .temperature = 0}).wait().text << "\n";
} catch (const Error& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
