// Two CPU backends stand for two devices, so a split must change no bit.
#include <gtest/gtest.h>

#include "models/model_folder.h"
#include "support/forward.h"
#include "treadle/backends/cpu/cpu_backend.h"

namespace treadle::testing {
namespace {

LoadOptions moving(uint64_t bytes) {
  return {.backend = cpu::make_backend({.threads = 1}),
          .overflow = cpu::make_backend({.threads = 1}),
          .least_overflow = bytes};
}

TEST(Split, ChangesNoLogit) {
  for (const char* name : {"llama-biases", "qwen2", "gpt2"}) {
    ModelFolder folder(name);
    const std::vector<float> whole = folder.logits(moving(0));
    for (const uint64_t bytes : {1, 60'000, 1 << 30}) {
      EXPECT_TRUE(folder.logits(moving(bytes)) == whole) << name << " " << bytes;
      EXPECT_NE(folder.notes.find("Splitting"), std::string::npos) << folder.notes;
    }
  }
}

TEST(Split, MovesWholePartsInOrderAndSaysWhich) {
  constexpr uint64_t mlp_bytes = uint64_t{3} * 48 * 64 * 2;
  ModelFolder folder("llama");
  for (const auto& [bytes, ending] : {std::pair(mlp_bytes, "18.0 KiB: the embedding and 1 of 2 MLPs.\n"),
                                      std::pair(mlp_bytes + 1, "36.0 KiB: the embedding and 2 of 2 MLPs.\n"),
                                      std::pair(2 * mlp_bytes + 1, "2 of 2 MLPs and 1 of 9 other matrices.\n")}) {
    folder.load(moving(bytes));
    EXPECT_TRUE(folder.notes.ends_with(ending)) << folder.notes;
  }
  folder.load(moving(0));
  EXPECT_EQ(folder.notes, "");
}

TEST(Split, KeepsAnMlpFusedBetweenOneTransferEachWay) {
  const LoadedModel model = ModelFolder("llama").load(moving(1));
  Sequence sequence(*model.model, *model.backend, 3);
  const Batch batch = sequence.append(std::vector{1, 2, 3});
  Program program = Program::capture(*model.backend, [&] { return std::vector{model.model->forward(batch)}; });
  std::string ops;
  for (const Step& step : program.steps()) {
    if (step.scope.layer == 1) ops += std::string(step.node.op->name) + " ";
  }
  EXPECT_TRUE(ops.ends_with("norm transfer projection linear transfer add ")) << ops;
  EXPECT_EQ(program.run_timed().size(), program.steps().size());
}

}  // namespace
}  // namespace treadle::testing
