// Tokenizers, templates, schemas, replies and training data.
#include "fuzz/dialects.h"
#include "fuzz/targets.h"
#include "support/files.h"
#include "treadle/text/reply_format.h"
#include "treadle/train/data/prepare.h"

namespace treadle::fuzz {
namespace {

using testing::fixture;

/// The input has the member "tokenizer" and perhaps "config", or else "gguf".
void read_tokenizer(std::string_view input) {
  const Json files = Json::parse(input, "tokenizer");
  const Json* config = files.find("config");
  const Tokenizer tokenizer = files.find("gguf") != nullptr
                                  ? Tokenizer::from_gguf(files.at("gguf"))
                                  : Tokenizer::from_json(files.at("tokenizer"), config != nullptr ? *config : Json());
  tokenizer.decode(tokenizer.encode("<s> It's 2024,\n\n  héllo ﬁ 世界 🦙</s>"));
  tokenizer.encode_segments("a b c", {}, 4);
}

Inputs tokenizer_seeds() {
  Inputs seeds;
  for (const auto& path : fixture_paths("tokenizers", ".json")) {
    const Json file = Json::read(path);
    for (const char* key : {"tokenizer", "gguf"}) {
      if (file.find(key) != nullptr) seeds.push_back(Json(Json::Object{{key, file.at(key)}}).dump());
    }
  }
  for (const auto& path : fixture_paths("", "/tokenizer_config.json")) {
    if (!exists(path.parent_path() / "tokenizer.json")) continue;
    const Json tokenizer = Json::read(path.parent_path() / "tokenizer.json");
    seeds.push_back(Json(Json::Object{{"tokenizer", tokenizer}, {"config", Json::read(path)}}).dump());
  }
  return seeds;
}

void render_template(std::string_view input) {
  static const Json variables = [] {
    Json all = Json::read(fixture("templates/language.json")).at("variables");
    all.set("messages", Json::read(fixture("templates/published.json")).at("conversations").at("system"));
    return all;
  }();
  ChatTemplate(input, "template").render(variables, {.steps = 200'000, .memory_bytes = 8 << 20, .text_bytes = 1 << 20});
}

Inputs template_seeds() {
  Inputs seeds = fixture_files("", ".jinja");
  const Json language = Json::read(fixture("templates/language.json"));
  for (const auto& [topic, cases] : language.at("topics").object()) {
    for (const Json& row : cases.array()) seeds.push_back(row.array().front().string());
  }
  return seeds;
}

/// Compiles the schema, and follows its masks for some tokens. A token that a mask allows must be accepted.
void follow_schema(std::string_view input) {
  const TextConfig& text = reply_dialects().front();
  static const ReplyFormat format(text);
  const auto state = format.json_constraint(Json::parse(input, "schema"))->start();
  std::vector<uint32_t> mask((text.tokenizer->size() + 31) / 32);
  for (size_t step = 1; step <= 24 && !state->may_end(); ++step) {
    state->fill_mask(mask);
    std::vector<TokenId> allowed;
    for (TokenId id = 0; id < text.tokenizer->size(); ++id) {
      if ((mask[id / 32] >> id % 32 & 1) != 0) allowed.push_back(id);
    }
    if (allowed.empty()) throw std::logic_error("an unfinished value has no continuation");
    state->accept(allowed[step * input.size() % allowed.size()]);
  }
}

Inputs schema_seeds() {
  Inputs seeds;
  const Json cases = Json::read(fixture("replies/schemas.json"));
  for (const Json& row : cases.array()) seeds.push_back(row.at("schema").dump());
  return seeds;
}

/// The input is what a model wrote, in every dialect. No output of a model is an error.
void parse_reply(std::string_view input) {
  static const std::vector<ReplyFormat> formats(reply_dialects().begin(), reply_dialects().end());
  static const Json parameters = Json::parse(
      R"({"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "array"}}})", "parameters");
  const std::vector<TokenId> ids = reply_dialects().front().tokenizer->encode(input, {.add_special = false});
  for (const ReplyFormat& format : formats) {
    ReplyParser parser = format.parser("", {.tools = {{"f", parameters}}});
    try {
      for (const TokenId id : ids) parser.push(id);
      parser.finish();
      for (const ToolCall& call : parser.reply().calls) {
        if (call.complete) Json::parse(call.arguments, "a complete call").object();
      }
    } catch (const Error& error) {
      throw std::logic_error(error.what());
    }
  }
}

Inputs reply_seeds() {
  return {
      R"(<think>hm</think>Yes.<tool_call>{"name": "f", "arguments": {"a": "x\n", "b": [1, {}]}}</tool_call>)",
      "<tool_call>\n<function=f>\n<parameter=a>\nx\n</parameter>\n<parameter=b>[1]</parameter></function></tool_call>",
      R"(<|python_tag|>{"name": "f", "parameters": {"a": "x"}})",
      R"([TOOL_CALLS][{"name": "f", "arguments": {"b": []}, "id": "abcdefghi"}])",
      R"([THINK]hm[/THINK][TOOL_CALLS]f[ARGS]{"a": "\u00e9"})",
      R"(<|tool_call>call:f{a:<|"|>x<|"|>,b:[1,{c:true}]}<tool_call|>)",
      R"(<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>commentary to=functions.f<|message|>{})"};
}

void read_dataset(std::string_view input) {
  static const std::vector<TextConfig> texts = [] {
    std::vector<TextConfig> all = reply_dialects();
    for (TextConfig& text : all) text.stop_tokens = {text.tokenizer->size() - 1};
    return all;
  }();
  const auto path = scratch_file("data", input);
  const testing::TemporaryFolder cache;
  train::prepare_corpus(path, texts[input.size() % texts.size()], cache.path(), {.context = 512, .window = 16});
}

Inputs dataset_seeds() {
  return {"Plain text.\n\nIn two paragraphs.",
          "\xEF\xBB\xBF{\"text\": \"a\"}\r\n{\"prompt\": \"b\", \"completion\": \"c\"}\r\n",
          R"([{"instruction": "a", "input": "b", "output": "c"}, {"text": "]\"}"}])",
          "{\n \"text\": \"a\"\n}\n{\n \"text\": \"b\"\n}\n",
          R"({"conversations": [{"from": "human", "value": "u"}, {"from": "gpt", "value": "a"}]})",
          R"({"messages": [{"role": "user", "content": "u"}, {"role": "assistant", "content": "a", "weight": 1}]})",
          (R"({"messages": [{"role": "user", "content": [{"type": "text", "text": "u"}]}, {"role": "assistant", )"
           R"("tool_calls": [{"id": "abcdefghi", "function": {"name": "f", "arguments": "{}"}}]}], )"
           R"("tools": [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]})")};
}

}  // namespace

const std::vector<TextConfig>& reply_dialects() {
  static const std::vector<TextConfig> dialects = [] {
    const Tokenizer tokenizer = Tokenizer::from_json(Json::read(fixture("replies/tokenizer.json")), {});
    std::vector<TextConfig> all;
    for (const std::string& source : fixture_files("replies", ".jinja")) {
      all.push_back({.tokenizer = tokenizer, .chat_template = ChatTemplate(source, "template")});
    }
    return all;
  }();
  return dialects;
}

std::vector<Target> text_targets() {
  return {{"tokenizer", read_tokenizer, tokenizer_seeds, {"text/tokenizer"}},
          {"jinja", render_template, template_seeds, {"text/jinja"}},
          {"schema", follow_schema, schema_seeds, {"text/grammar"}},
          {"reply", parse_reply, reply_seeds, {"text/reply"}},
          {"dataset", read_dataset, dataset_seeds, {"train/data"}}};
}

}  // namespace treadle::fuzz
