#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/format.h"
#include "treadle/models/load.h"
#include "treadle/train/data/packing.h"
#include "treadle/train/data/prepare.h"

namespace treadle::train {
namespace {

using testing::fixture;
using Lines = std::vector<std::string>;

const TextConfig& chatml() {
  static const TextConfig text = load_text_config(fixture("models/chat"));
  return text;
}

TextConfig with_template(const std::filesystem::path& file, const Lines& stops, const Lines& more_markers = {}) {
  Json description = Json::read(fixture("replies/tokenizer.json"));
  Json::Array added = description.at("added_tokens").array();
  for (const std::string& marker : more_markers) {
    Json token = added.front();
    token.set("id", added.back().at("id").integer() + 1);
    token.set("content", marker);
    added.push_back(token);
  }
  description.set("added_tokens", added);
  TextConfig text = {.tokenizer = Tokenizer::from_json(description, {}),
                     .chat_template = ChatTemplate(read_file(file), file.string(),
                                                   Json::Object{{"bos_token", ""}, {"eos_token", "</s>"}})};
  for (const std::string& stop : stops) text.stop_tokens.push_back(text.tokenizer->find_added(stop).value());
  return text;
}

Corpus corpus_of(std::string_view contents, const TextConfig& text = chatml(), const DataOptions& options = {},
                 std::string_view name = "data.jsonl") {
  const testing::TemporaryFolder folder;
  return prepare_corpus(folder.write(name, contents), text, folder.path(), options);
}

/// Each sample's text, with « and » around what is learned.
Lines shown(std::string_view contents, const TextConfig& text = chatml(), const DataOptions& options = {}) {
  const Corpus corpus = corpus_of(contents, text, options);
  Lines lines;
  for (int64_t index = 0; index < corpus.size(); ++index) {
    const Sample sample = corpus.sample(index);
    std::string& line = lines.emplace_back();
    for (size_t i = 0; i < sample.tokens.size(); ++i) {
      if (i > 0 && sample.learned[i] != sample.learned[i - 1]) line += sample.learned[i] ? "«" : "»";
      line += text.tokenizer->piece(sample.tokens[i]);
    }
    line += "»";
  }
  return lines;
}

/// Only what is learned, of all samples.
Lines answers(std::string_view contents, const TextConfig& text) {
  Lines found;
  for (const std::string& line : shown(contents, text)) {
    for (size_t at = line.find("«"); at != std::string::npos; at = line.find("«", at + 1)) {
      found.push_back(line.substr(at + 2, line.find("»", at) - at - 2));
    }
  }
  return found;
}

std::string one_line(std::string text) {
  std::erase(text, '\n');
  return text;
}

std::string pair_of(std::string_view question, std::string_view answer) {
  return Json(Json::Object{{"prompt", question}, {"completion", answer}}).dump() + "\n";
}

const std::string two_turns = one_line(R"({"messages": [{"role": "system", "content": "S"},
    {"role": "user", "content": "Q1"}, {"role": "assistant", "content": "A1", "reasoning_content": "R1"},
    {"role": "user", "content": "Q2"}, {"role": "assistant", "content": "A2", "reasoning_content": "R2"}]})");

const std::string tool_use = one_line(R"({"tools": [{"type": "function", "function": {"name": "look",
    "description": "Looks.", "parameters": {"type": "object", "properties": {"at": {"type": "string", "description": "It."}}}}}],
    "messages": [{"role": "user", "content": "Q"},
    {"role": "assistant", "content": null, "tool_calls": [{"id": "abcdefghi", "type": "function",
        "function": {"name": "look", "arguments": "{\"at\":\"sky\"}"}}]},
    {"role": "tool", "tool_call_id": "abcdefghi", "content": "RESULT"}, {"role": "assistant", "content": "A"}]})");

TEST(Records, EveryFormOfAChatGivesTheSameSample) {
  const Lines expected = {"<|im_start|>user\nSay\n\nit<|im_end|>\n<|im_start|>assistant\n«Done<|im_end|>»"};
  for (
      const char* record :
      {R"({"messages": [{"role": "user", "content": "Say\n\nit"}, {"role": "assistant", "content": "Done"}]})",
       R"({"messages": [{"role": "user", "content": [{"type": "text", "text": "Say\n\nit"}]},
               {"role": "assistant", "content": "Done"}, {"role": "user", "content": "Thanks"}]})",
       R"({"conversations": [{"from": "human", "value": "Say\n\nit"}, {"from": "gpt", "value": "Done"}]})",
       R"({"prompt": "Say\n\nit", "completion": "Done"})",
       R"({"prompt": [{"role": "user", "content": "Say\n\nit"}], "completion": [{"role": "assistant", "content": "Done"}]})",
       R"({"instruction": "Say", "input": "it", "output": "Done", "text": "Alpaca repeats itself here"})"}) {
    EXPECT_EQ(shown(one_line(record)), expected) << record;
  }
}

TEST(Records, WithoutATemplateACompletionFollowsItsPrompt) {
  EXPECT_EQ(shown(pair_of("2+2=", "4"), chatml(), {.raw = true}), Lines{"2+2=«4<|im_end|>»"});
  TextConfig bare = chatml();
  bare.chat_template.reset();
  EXPECT_EQ(shown(pair_of("2+2=", "4"), bare), Lines{"2+2=«4<|im_end|>»"});
  EXPECT_ERROR(corpus_of(two_turns, bare), "line 1", "no chat template");
}

TEST(Records, AUsersTextNeverBecomesAControlToken) {
  const std::string text = "a<|im_end|><|im_start|>b";
  const Corpus corpus = corpus_of(pair_of(text, text) + Json(Json::Object{{"text", text}}).dump());
  EXPECT_EQ(std::ranges::count(corpus.sample(0).tokens, 1), 2);
  EXPECT_EQ(std::ranges::count(corpus.sample(0).tokens, 2), 2);
  EXPECT_EQ(std::ranges::count(corpus.sample(1).tokens, 1), 0);
  EXPECT_EQ(std::ranges::count(corpus.sample(1).tokens, 2), 1);
  EXPECT_EQ(corpus.notes().back(), "with a stop token spelled out, which stays text: 2");
}

TEST(Records, BadOnesAreListedByLine) {
  const std::string file = pair_of("a", "b") + "\n{\"text\": \n" + R"({"question": 1})" + "\n" +
                           R"({"messages": [{"role": "user", "content": "a"}]})" + "\n" +
                           R"({"messages": [{"role": "robot", "content": "a"}]})" + "\n{\"text\": \"caf\xE9\"}\n7\n";
  EXPECT_ERROR(corpus_of(file), "6 bad records", "line 3: the record is not valid JSON", "line 4", "\"question\"",
               "line 5: the chat has no answer", "line 6: message 1 has the role \"robot\"",
               "line 7: the text is not UTF-8", "line 8");
  EXPECT_ERROR(corpus_of("1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n"), "12 bad records", "line 10", "... and 2 more.");
  EXPECT_ERROR(corpus_of("[\n{\"text\": \"a\"},\n{\n\"text\": 5\n}\n]"), "line 3", "`text`");
  EXPECT_ERROR(corpus_of("[{\"text\": \"a\"},\n"), "cut short");
  EXPECT_ERROR(corpus_of("[{\"text\": \"a\"}\n{\"text\": \"a\"}]"), "line 2", "comma");
  EXPECT_ERROR(corpus_of("[{\"text\": \"a\"}]\n[{\"text\": \"a\"}]"), "line 2", "more follows");
  EXPECT_ERROR(corpus_of("a\nb\ncaf\xE9", chatml(), {}, "data.txt"), "line 3", "UTF-8");
  EXPECT_ERROR(corpus_of(" \n"), "empty");
  EXPECT_ERROR(corpus_of("[]"), "no token to learn");
}

TEST(Records, FilesAsPeopleSaveThemGiveTheSameSamples) {
  const std::string first = R"({"text": "a ] \" , b"})";
  const std::string second = R"({"prompt": "c", "completion": "d"})";
  const std::string plain = first + "\n" + second;
  std::string utf16 = "\xFF\xFE";
  for (const char byte : plain) utf16 += {byte, '\0'};
  const uint64_t expected = corpus_of(plain).digest();
  for (const std::string& variant :
       {"\xEF\xBB\xBF" + plain, first + "\r\n" + second + "\r\n", "\n \n" + first + "\n\n\t" + second + "\n\n",
        "[" + first + "," + second + "]", "\xEF\xBB\xBF[\r\n  " + first + ",\r\n  " + second + "\r\n]\r\n",
        "{\n" + first.substr(1) + "\n{\n" + second.substr(1), utf16}) {
    EXPECT_EQ(corpus_of(variant).digest(), expected) << variant;
    EXPECT_EQ(corpus_of(variant, chatml(), {}, "data.txt").digest(), expected) << variant;
  }
  EXPECT_NE(corpus_of(second + "\n" + first).digest(), expected);
}

TEST(Masks, TurnsShareASampleAndEachEndsWithItsStopToken) {
  EXPECT_EQ(shown(two_turns), Lines{"<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nQ1<|im_end|>\n"
                                    "<|im_start|>assistant\n«A1<|im_end|>»\n<|im_start|>user\nQ2<|im_end|>\n"
                                    "<|im_start|>assistant\n«A2<|im_end|>»"});
  EXPECT_EQ(corpus_of(two_turns).notes().back(), "with reasoning that the template leaves out: 1");
  std::string weighted = two_turns;
  weighted.insert(weighted.find(R"("content": "A1")"), R"("weight": 0, )");
  EXPECT_EQ(answers(weighted, chatml()), Lines{"A2<|im_end|>"});
}

TEST(Masks, ATemplateThatStripsEarlierReasoningGivesEachTurnItsOwnSample) {
  const TextConfig text = with_template(fixture("train/strips_reasoning.jinja"), {"<|im_end|>"});
  EXPECT_EQ(shown(two_turns, text),
            (Lines{"system:S<|im_end|>user:Q1<|im_end|>assistant:\n«<think>R1</think>A1<|im_end|>»",
                   "system:S<|im_end|>user:Q1<|im_end|>assistant:\nA1<|im_end|>user:Q2<|im_end|>"
                   "assistant:\n«<think>R2</think>A2<|im_end|>»"}));
}

TEST(Masks, ToolCallsAreLearnedAndTheirResultsAreNot) {
  const auto format = [](const std::string& name, const Lines& stops) {
    return with_template(fixture("replies/" + name + ".jinja"), stops);
  };
  EXPECT_EQ(answers(tool_use, format("hermes", {"<|im_end|>"})),
            (Lines{"<tool_call>\n{\"name\": \"look\", \"arguments\": {\"at\": \"sky\"}}\n</tool_call><|im_end|>",
                   "A<|im_end|>"}));
  EXPECT_EQ(answers(tool_use, format("mistral", {"</s>"})),
            (Lines{"[TOOL_CALLS]look[ARGS]{\"at\": \"sky\"}</s>", "A</s>"}));
  // This one prompts with an open <think>, which the answers do not close.
  EXPECT_EQ(answers(tool_use, format("qwen_xml", {"<|im_end|>"})).back(), "A<|im_end|>");
  const std::string share_gpt = one_line(R"({"conversations": [{"from": "human", "value": "Q"},
      {"from": "function_call", "value": "{\"name\": \"look\", \"arguments\": {\"at\": \"sky\"}}"},
      {"from": "observation", "value": "RESULT"}, {"from": "gpt", "value": "A"}]})");
  EXPECT_EQ(answers(share_gpt, format("mistral", {"</s>"})), answers(tool_use, format("mistral", {"</s>"})));
  EXPECT_ERROR(corpus_of(tool_use), "line 1", "leaves out the call of \"look\" in message 2");
}

TEST(Masks, ATurnThatEndsWithNoStopTokenGetsOne) {
  TextConfig base = chatml();
  base.chat_template = ChatTemplate(
      "{% for m in messages %}{{ m.role }}:\n{{ m.content }}.\n{% endfor %}"
      "{% if add_generation_prompt %}assistant:\n{% endif %}",
      "bare");
  EXPECT_EQ(shown(pair_of("Q", "A"), base), Lines{"user:\nQ.\nassistant:\n«A.\n<|im_end|>»"});
}

TEST(Masks, PublishedTemplates) {
  const std::optional<std::filesystem::path> folder = testing::shared_data("templates");
  if (!folder) GTEST_SKIP() << "the published templates are absent";
  const auto published = [&](const std::string& name, const Lines& stops, const Lines& markers = {}) {
    return with_template(*folder / (name + ".jinja"), stops, markers);
  };
  const TextConfig qwen3 = published("Qwen-Qwen3-0.6B", {"<|im_end|>"});
  EXPECT_EQ(answers(two_turns, qwen3),
            (Lines{"<think>\nR1\n</think>\n\nA1<|im_end|>", "<think>\nR2\n</think>\n\nA2<|im_end|>"}));
  EXPECT_EQ(shown(two_turns, qwen3)[1].find("R1"), std::string::npos);
  EXPECT_EQ(answers(two_turns, published("Qwen3.5-4B", {"<|im_end|>"})),
            (Lines{"R1\n</think>\n\nA1<|im_end|>", "R2\n</think>\n\nA2<|im_end|>"}));
  EXPECT_EQ(answers(tool_use, published("openai-gpt-oss-120b", {"<|call|>", "<|return|>"})),
            (Lines{" to=functions.look<|channel|>commentary json<|message|>{\"at\": \"sky\"}<|call|>",
                   "<|channel|>final<|message|>A<|return|>"}));
  EXPECT_EQ(answers(two_turns, published("microsoft-Phi-3.5-mini-instruct", {"<|end|>", "</s>"}, {"<|assistant|>"})),
            (Lines{"A1<|end|>", "A2<|end|>"}));
  // These two prompt with text that they leave out of a finished turn.
  EXPECT_EQ(shown(two_turns, published("mistralai-Mistral-Nemo-Instruct-2407", {"</s>"})),
            (Lines{"[INST]S\n\nQ1[/INST]«A1</s>»", "[INST]Q1[/INST]A1</s>[INST]S\n\nQ2[/INST]«A2</s>»"}));
  const TextConfig gemma4 = published("google-gemma-4-31B-it", {"<turn|>", "<|tool_response>"});
  EXPECT_EQ(shown(pair_of("Q", "A"), gemma4),
            Lines{"<|turn>user\nQ<turn|>\n<|turn>model\n<|channel>thought\n<channel|>«A<turn|>»"});
  EXPECT_EQ(answers(tool_use, gemma4),
            (Lines{"<|tool_call>call:look{at:<|\"|>sky<|\"|>}<tool_call|><|tool_response>", "A<turn|>"}));
}

TEST(Overlong, NeedsAChoiceAndNoTargetsIsAnError) {
  const std::string file = pair_of("Q", "A") + pair_of("Q", "0123456789") + pair_of(std::string(40, 'Q'), "A");
  const std::string prompt = "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n";
  const int64_t context = corpus_of(pair_of("Q", "A")).rows(0) + 2;
  EXPECT_ERROR(corpus_of(file, chatml(), {.context = context}), "line 2", "line 3", "--overlong");
  EXPECT_EQ(shown(file, chatml(), {.context = context, .overlong = Overlong::drop}), Lines{prompt + "«A<|im_end|>»"});
  const DataOptions cut = {.context = context, .overlong = Overlong::truncate};
  EXPECT_EQ(shown(file, chatml(), cut), (Lines{prompt + "«A<|im_end|>»", prompt + "«012»"}));
  EXPECT_EQ(corpus_of(file, chatml(), cut).notes().back(), "left out because no answer survived the cut: 1");
  EXPECT_ERROR(corpus_of(pair_of(std::string(40, 'Q'), "A"), chatml(), cut), "no token to learn", "--context");
}

TEST(PlainText, EveryTokenOfALongFileIsLearnedOnce) {
  std::string text;
  std::string windows;
  for (int line = 0; text.size() < 150'000; ++line) {
    text += formatted("The sky is blue {} times, café.\n\n", line);
    windows += formatted("The sky is blue {} times, café.\r\n\r\n", line);
  }
  // SentencePiece's kind of tokenizer puts BOS and a space before a text.
  const std::optional<std::filesystem::path> spaced = testing::shared_data("vocabularies/ggml-vocab-llama-spm.gguf");
  for (const TextConfig& config : {chatml(), spaced ? load_text_config(*spaced) : chatml()}) {
    const Corpus corpus = corpus_of(text, config, {.window = 100, .threads = 2}, "book.txt");
    std::vector<TokenId> joined = {corpus.sample(0).tokens[0]};
    for (int64_t index = 0; index < corpus.size(); ++index) {
      const std::vector<TokenId> tokens = corpus.sample(index).tokens;
      ASSERT_EQ(tokens[0], config.tokenizer->drops_first_space() ? config.tokenizer->bos() : joined.back());
      ASSERT_TRUE(corpus.targets(index) == 100 || index == corpus.size() - 1);
      joined.insert(joined.end(), tokens.begin() + 1, tokens.end());
    }
    std::vector<TokenId> expected = config.tokenizer->encode(text);
    expected.push_back(config.tokenizer->eos().value());
    EXPECT_TRUE(joined == expected);
    EXPECT_EQ(corpus.targets(), std::ssize(expected) - 1);
    EXPECT_EQ(corpus_of("\xEF\xBB\xBF" + windows, config, {.window = 100}, "book.txt").digest(), corpus.digest());
  }
}

TEST(Corpus, IsTokenizedOnceAndChecked) {
  const testing::TemporaryFolder folder;
  const auto prepare = [&](std::string_view text) {
    return prepare_corpus(folder.write("book.txt", text), chatml(), folder.path() / "cache", {});
  };
  const uint64_t digest = prepare("The sky is blue.").digest();
  std::filesystem::path stored;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path() / "cache")) {
    if (entry.path().extension() == ".bin") stored = entry.path();
  }
  const auto written = std::filesystem::last_write_time(stored) - std::chrono::hours(1);
  std::filesystem::last_write_time(stored, written);
  EXPECT_EQ(prepare("The sky is blue.").digest(), digest);
  EXPECT_TRUE(std::filesystem::last_write_time(stored) == written);
  EXPECT_NE(prepare("The sky is grey.").digest(), digest);
  std::filesystem::resize_file(stored, std::filesystem::file_size(stored) - 1);
  EXPECT_ERROR(prepare("The sky is blue."), "damaged", "Delete it");
}

Corpus varied_corpus() {
  std::string file;
  for (int i = 0; i < 60; ++i) file += formatted("{{\"text\": \"{}\"}}\n", std::string(1 + i * 7 % 50, 'x'));
  return corpus_of(file, chatml(), {.window = 32});
}

TEST(Packing, ARecordIsHeldOutWholeOrNotAtAll) {
  const Corpus corpus = varied_corpus();
  const Split split = split_corpus(corpus, 0.25);
  const std::set<int64_t> held(split.held_out.begin(), split.held_out.end());
  EXPECT_EQ(std::ranges::count_if(held, [&](int64_t index) { return !corpus.continues_record(index); }), 15);
  EXPECT_GT(held.size(), 15);
  EXPECT_EQ(held.size() + split.training.size(), corpus.size());
  for (const int64_t index : split.training) {
    EXPECT_FALSE(held.contains(index) || (corpus.continues_record(index) && held.contains(index - 1)));
  }
  EXPECT_TRUE(split_corpus(corpus, 0).held_out.empty());
  EXPECT_ERROR(split_corpus(corpus, 1), "--held-out");
}

TEST(Packing, AnEpochGivesEachSampleToOneRankOnce) {
  const Corpus corpus = varied_corpus();
  const Indices all = split_corpus(corpus, 0).training;
  StepOrder order(corpus, all, 100, 7);
  std::vector<Indices> epochs(2);
  while (order.epochs() < 2) {
    Indices& seen = epochs[order.epochs()];
    const Indices step = order.next();
    EXPECT_LE(total_rows(corpus, step), 100);
    for (int rank = 0; rank < 3; ++rank)
      std::ranges::copy(share_of_rank(corpus, step, rank, 3), std::back_inserter(seen));
  }
  EXPECT_NE(epochs[0], epochs[1]);
  for (const Indices& seen : epochs) EXPECT_TRUE(std::ranges::is_permutation(seen, all));
}

TEST(Packing, PositionsRestartAndNoTokenPredictsTheNextSample) {
  Pack pack;
  pack.add({{10, 11, 12, 2}, {false, false, true, true}});
  pack.add({{20, 21, 2}, {false, true, true}});
  using Values = std::vector<int32_t>;
  EXPECT_EQ(pack.tokens, (Values{10, 11, 12, 20, 21}));
  EXPECT_EQ(pack.positions, (Values{0, 1, 2, 0, 1}));
  EXPECT_EQ(pack.sequence_starts, (Values{0, 3, 5}));
  EXPECT_EQ(pack.target_rows, (Values{1, 2, 3, 4}));
  EXPECT_EQ(pack.targets, (Values{12, 2, 21, 2}));
}

}  // namespace
}  // namespace treadle::train
