// Streams a model's answer. The first run downloads the model.
#include <treadle/treadle.h>

#include <iostream>

int main() {
  treadle::Engine engine(treadle::load_model("HuggingFaceTB/SmolLM2-135M-Instruct"));
  for (const auto& piece : engine.chat({{"user", "Why is the sky blue?"}}, {.max_tokens = 40, .temperature = 0})) {
    std::cout << piece.text << std::flush;
  }
  std::cout << "\n";
}
