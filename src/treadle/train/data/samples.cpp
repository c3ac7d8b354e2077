#include "treadle/train/data/samples.h"

#include <algorithm>

#include "treadle/base/format.h"

namespace treadle::train {
namespace {

using Tokens = std::vector<TokenId>;

size_t shared_length(const Tokens& one, const Tokens& other) {
  return std::ranges::mismatch(one, other).in1 - one.begin();
}

Sample learned_from(Tokens tokens, size_t first) {
  std::vector<bool> learned(tokens.size());
  for (size_t i = std::max<size_t>(first, 1); i < learned.size(); ++i) learned[i] = true;
  return {std::move(tokens), std::move(learned)};
}

bool holds(std::string_view text, const Json& part) {
  return text.find(replies::trimmed(part.string())) != std::string_view::npos;
}

/// A template that knows no tools passes over a call, which would teach the model to answer with nothing.
void require_calls(const Json& message, std::string_view answer, size_t place) {
  const Json* calls = message.find("tool_calls");
  if (calls == nullptr) return;
  for (const Json& call : calls->array()) {
    if (const Json& name = call.at("function").at("name"); !holds(answer, name)) {
      fail(ErrorKind::unsupported,
           "the model's chat template leaves out the call of {} in message {}. Write the call in `content`.",
           name.dump(), place + 1);
    }
  }
}

}  // namespace

SampleMaker::SampleMaker(const TextConfig& text) : text_(text), dialect_(text, std::nullopt) {
  const Tokenizer& tokenizer = *text.tokenizer;
  const Tokens bare = tokenizer.encode("");
  if (!bare.empty() && bare[0] == tokenizer.bos()) begin_ = bare[0];
  end_ = tokenizer.eos();
  if (!end_ && !text.stop_tokens.empty()) end_ = text.stop_tokens[0];
}

Tokens SampleMaker::encode(std::string_view text) const {
  return encode(Prompt{.text = std::string(text), .literal = {{0, text.size()}}});
}

Tokens SampleMaker::encode(const Prompt& prompt) const {
  return text_.tokenizer->encode(prompt, {.add_special = false});
}

Prompt SampleMaker::render(const Chat& chat, Json::Array messages, bool prompts) const {
  Json variables = chat.variables;
  variables.set("messages", std::move(messages));
  variables.set("add_generation_prompt", prompts);
  return text_.chat_template->render(variables);
}

Sample SampleMaker::sample(const Completion& pair) const {
  Tokens tokens = encode(pair.prompt + pair.completion);
  const size_t first = shared_length(encode(pair.prompt), tokens) + (begin_ ? 1 : 0);
  if (begin_) tokens.insert(tokens.begin(), *begin_);
  if (end_) tokens.push_back(*end_);
  if (tokens.size() <= std::max<size_t>(first, 1))
    fail(ErrorKind::invalid_data, "the completion has nothing to learn.");
  return learned_from(std::move(tokens), first);
}

Sample SampleMaker::turn(const Chat& chat, size_t place, Remarks& remarks) const {
  const Json& message = chat.messages[place];
  Json::Array messages(chat.messages.begin(), chat.messages.begin() + static_cast<ptrdiff_t>(place));
  const Prompt prompt = render(chat, messages, true);
  messages.push_back(message);
  const Prompt whole = render(chat, messages, false);

  Tokens tokens = encode(whole);
  size_t first = shared_length(encode(prompt), tokens);
  if (!whole.text.starts_with(prompt.text)) {
    // The template prompts with something that it does not keep, as Gemma 4's does, or moves the system message, as
    // Mistral's does. The answer begins where another answer would differ.
    messages.back() = Json::Object{{"role", "assistant"}, {"content", "\x01"}};
    first = shared_length(encode(render(chat, messages, false)), tokens);
    // After a prompt that opens the reasoning, an answer that never closes it would all be reasoning.
    if (dialect_.opening(prompt.text, {}) != replies::Opening::reasoning) {
      const Tokens served = encode(prompt);
      tokens.erase(tokens.begin(), tokens.begin() + static_cast<ptrdiff_t>(first));
      tokens.insert(tokens.begin(), served.begin(), served.end());
      first = served.size();
    }
  }
  const std::span<const TokenId> answer = std::span(tokens).subspan(first);
  if (answer.empty()) fail(ErrorKind::unsupported, "the model's chat template leaves out message {}.", place + 1);

  std::string spelled;
  for (const TokenId id : answer) spelled += text_.tokenizer->piece(id);
  require_calls(message, spelled, place);
  const Json* reasoning = message.find("reasoning_content");
  if (reasoning != nullptr && !holds(whole.text, *reasoning)) remarks.reasoning_left_out = true;
  if (const Json* tools = chat.variables.find("tools")) {
    const Json* name = tools->is_array() && !tools->array().empty() ? tools->array()[0].find("function") : nullptr;
    if (name != nullptr) name = name->find("name");
    remarks.tools_left_out |= name != nullptr && !holds(whole.text, *name);
  }

  if (const auto stop = std::ranges::find_first_of(answer, text_.stop_tokens); stop != answer.end()) {
    tokens.resize(first + (stop - answer.begin()) + 1);
  } else if (end_) {
    tokens.push_back(*end_);
    remarks.end_added = true;
  }
  return learned_from(std::move(tokens), first);
}

std::vector<Sample> SampleMaker::samples(const Chat& chat, Remarks& remarks) const {
  if (!text_.chat_template) {
    fail(ErrorKind::unsupported,
         "this is a chat, but the model has no chat template. Use `text`, or `prompt` with `completion`.");
  }
  std::vector<Sample> samples;
  for (const size_t place : chat.answers) {
    Sample sample = turn(chat, place, remarks);
    if (!samples.empty() && shared_length(samples.back().tokens, sample.tokens) == samples.back().tokens.size()) {
      std::copy(samples.back().learned.begin(), samples.back().learned.end(), sample.learned.begin());
      samples.pop_back();
    }
    samples.push_back(std::move(sample));
  }
  return samples;
}

}  // namespace treadle::train
