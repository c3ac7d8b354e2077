#include "treadle/models/saving/modelfile.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "treadle/base/file.h"
#include "treadle/base/folders.h"
#include "treadle/base/format.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

std::string heading(const fs::path& gguf) {
  const std::string name = gguf.filename().string();
  if (name.find_first_of("\"\r\n") != std::string::npos) {
    fail(ErrorKind::invalid_argument, "A Modelfile cannot name {}. Choose a name without quotes or line breaks.", name);
  }
  return formatted("# Written by treadle convert, which replaces it.\nFROM \"./{}\"\n", name);
}

/// What the template puts around the messages of a conversation with these roles, up to the assistant's next words.
/// Nothing where it refuses them, or does not print each once.
std::optional<std::vector<std::string>> gaps_in(const TextConfig& text, const std::vector<const char*>& roles) {
  const auto content = [](size_t index) { return formatted("Message{}Text", index); };
  Json::Array messages;
  for (const char* role : roles)
    messages.emplace_back(Json::Object{{"role", role}, {"content", content(messages.size())}});
  std::string rest;
  try {
    rest = text.chat_template->render(Json::Object{{"messages", messages}, {"add_generation_prompt", true}}).text;
  } catch (const Error&) {
    return std::nullopt;
  }
  // Ollama adds what the tokenizer puts before a text.
  for (const TokenId id : text.tokenizer->encode("")) {
    if (rest.starts_with(text.tokenizer->piece(id))) rest.erase(0, text.tokenizer->piece(id).size());
  }
  std::vector<std::string> gaps;
  for (size_t index = 0; index < roles.size(); ++index) {
    const size_t found = rest.find(content(index));
    if (found == std::string::npos || found != rest.rfind(content(index))) return std::nullopt;
    gaps.push_back(rest.substr(0, found));
    rest.erase(0, found + content(index).size());
  }
  gaps.push_back(rest);
  return gaps;
}

bool is_plain(const std::string& gap) {
  return gap.find("{{") == std::string::npos && gap.find(R"(""")") == std::string::npos && !gap.ends_with('{');
}

/// A Go template for plain conversations, where the Jinja one only puts fixed text around their messages.
std::optional<std::string> go_template(const TextConfig& text) {
  const auto plain = gaps_in(text, {"user", "assistant", "user"});
  if (!plain) return std::nullopt;
  const std::string& start = (*plain)[0];
  const std::string& after_user = (*plain)[1];
  const std::string& after_assistant = (*plain)[2];
  const std::string& end = (*plain)[3];
  if (!std::ranges::all_of(*plain, is_plain) || gaps_in(text, {"user"}) != std::vector{start, end} ||
      gaps_in(text, {"user", "assistant", "user", "assistant", "user"}) !=
          std::vector{start, after_user, after_assistant, after_user, after_assistant, end}) {
    return std::nullopt;
  }
  // A template that has no system role gets that text before the first message.
  const auto system = gaps_in(text, {"system", "user"}).value_or(std::vector<std::string>{start, "\n\n", end});
  if (!std::ranges::all_of(system, is_plain) || system[2] != end) return std::nullopt;
  return "{{ if .System }}" + system[0] + "{{ .System }}" + system[1] + "{{ else }}" + start + "{{ end }}" +
         "{{ range $i, $_ := .Messages }}{{ $last := eq (len (slice $.Messages $i)) 1 }}" +
         R"({{ if eq .Role "user" }}{{ .Content }}{{ if $last }})" + end + "{{ else }}" + after_user + "{{ end }}" +
         R"({{ else if eq .Role "assistant" }}{{ .Content }}{{ if not $last }})" + after_assistant +
         "{{ end }}{{ end }}{{ end }}";
}

}  // namespace

fs::path modelfile_path(const fs::path& gguf) {
  fs::path path = gguf.parent_path() / "Modelfile";
  if (is_there(path) && !read_file(path).starts_with(heading(gguf))) {
    fail(ErrorKind::invalid_argument, "{} was not written for {}. Move it, or convert into another folder.",
         path.string(), gguf.filename().string());
  }
  return path;
}

std::string modelfile_text(const fs::path& gguf, const TextConfig& text, const Reporter& reporter) {
  if (!text.tokenizer) fail(ErrorKind::unsupported, "The model has no tokenizer, which Ollama needs.");
  std::string lines = heading(gguf);
  if (const std::optional<std::string> source = text.chat_template ? go_template(text) : "{{ .Prompt }}") {
    lines += formatted("TEMPLATE \"\"\"{}\"\"\"\n", *source);
  } else {
    reporter.note(
        "The chat template does more than put fixed text around messages, so the Modelfile has no TEMPLATE. "
        "Check the one that Ollama chooses with `ollama show --template`.");
  }
  for (const TokenId id : text.stop_tokens) {
    const std::string_view piece = id < text.tokenizer->size() ? text.tokenizer->piece(id) : "";
    if (!piece.empty() && piece.find_first_of("\"\r\n") == std::string::npos)
      lines += formatted("PARAMETER stop \"{}\"\n", piece);
  }
  // Ollama's own defaults sample, and penalize repetition.
  const SamplingDefaults& sampling = text.sampling;
  lines += formatted("PARAMETER temperature {}\nPARAMETER repeat_penalty {}\n", sampling.temperature,
                     sampling.repetition_penalty);
  if (sampling.temperature == 0) return lines;
  return lines + formatted("PARAMETER top_k {}\nPARAMETER top_p {}\nPARAMETER min_p {}\n", sampling.top_k,
                           sampling.top_p, sampling.min_p);
}

}  // namespace treadle
