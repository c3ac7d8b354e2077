#include <algorithm>
#include <array>
#include <new>

#include "command.h"
#include "completion/completion.h"
#include "console.h"
#include "signals.h"
#include "treadle/base/format.h"

namespace treadle::cli {
namespace {

enum ExitStatus { success = 0, failure = 1, wrong_usage = 2 };

constexpr auto commands = std::to_array<CommandEntry>({
    {"run", "Answer one prompt", "treadle run HuggingFaceTB/SmolLM2-135M-Instruct --prompt \"Why is the sky blue?\"",
     make_run},
    {"chat", "Hold a conversation", "treadle chat HuggingFaceTB/SmolLM2-135M-Instruct --system \"Be brief.\"",
     make_chat},
    {"embed", "Turn each line of standard input into a vector",
     "printf 'A cat\\nA kitten\\n' | treadle embed sentence-transformers/all-MiniLM-L6-v2 --json", make_embed},
    {"serve", "Serve models over HTTP, as OpenAI, Anthropic and Ollama do",
     "treadle serve HuggingFaceTB/SmolLM2-135M-Instruct --port 8080", make_serve},
    {"train", "Fine-tune a model, or pretrain one from its configuration",
     "treadle train model-q4_k_m.gguf --data chats.jsonl --lora 16 --output my-adapter", make_train},
    {"pull", "Download a model from the hub", "treadle pull HuggingFaceTB/SmolLM2-135M-Instruct", make_pull},
    {"list", "List the downloaded models", "treadle list --json", make_list},
    {"rm", "Remove a downloaded model", "treadle rm HuggingFaceTB/SmolLM2-135M-Instruct", make_rm},
    {"inspect", "Show a model's architecture and tensors", "treadle inspect model.gguf", make_inspect},
    {"tokenize", "Turn standard input into token ids", "printf 'Hello' | treadle tokenize model.gguf", make_tokenize},
    {"template", "Render a chat template with the JSON variables on standard input",
     R"(echo '{"messages": [{"role": "user", "content": "Hi"}]}' | treadle template model.gguf)", make_template},
    {"eval", "Measure perplexity, and the divergence from a reference model",
     "treadle eval model-q4_k_m.gguf --text book.txt --reference model-bf16.gguf", make_eval},
    {"bench", "Measure prompt and decode speed", "treadle bench model.gguf --threads 2 --depth 4096", make_bench},
    {"trace", "Show each layer's time and values, and where they go wrong",
     "treadle trace model-q4_k_m.gguf --prompt \"Once upon a time\" --reference model-bf16.gguf", make_trace},
    {"profile", "Set every kernel against the device's limits", "treadle profile model.gguf --report profile.html",
     make_profile},
    {"convert", "Write a model as GGUF, .apr or a Hugging Face folder, quantized or with an adapter",
     "treadle convert HuggingFaceTB/SmolLM2-135M-Instruct my-model --adapter my-adapter", make_convert},
    {"fit", "Fit a classic model to a table",
     "treadle fit boosting sales.csv --target churned --cv 5 --output churn.apr", make_fit},
    {"predict", "Apply a fitted model to a table", "treadle predict churn.apr new.csv --probabilities", make_predict},
    {"completion", "Print the script that completes commands in a shell", "source <(treadle completion bash)",
     make_completion},
});

std::string help_command(int count, char** arguments) {
  const std::string_view first = count > 1 ? arguments[1] : "";
  const bool known = std::ranges::any_of(commands, [&](const CommandEntry& entry) { return first == entry.name; });
  return known ? formatted("treadle {} --help", first) : "treadle --help";
}

ExitStatus run_program(int count, char** arguments) {
  try {
    if (count > 1 && std::string_view(arguments[1]) == "__complete") {
      print(complete(commands, {arguments + 2, arguments + count}));
    } else if (const auto command = parse_command_line(commands, count, arguments)) {
      command->run();
    }
    return success;
  } catch (const OutputClosed&) {
    return success;
  } catch (const UsageError& error) {
    note(formatted("treadle: {} See `{}`.", error.what(), help_command(count, arguments)));
    return wrong_usage;
  } catch (const std::bad_alloc&) {
    note("treadle: Out of memory. Try a smaller --context, --quantize q4_0 or a smaller model.");
  } catch (const std::exception& error) {
    note(formatted("treadle: {}", error.what()));
  }
  return failure;
}

}  // namespace
}  // namespace treadle::cli

int main(int count, char** arguments) {
  treadle::cli::reserve_standard_streams();
  treadle::cli::install_signal_handlers();
  return treadle::cli::run_program(count, arguments);
}
