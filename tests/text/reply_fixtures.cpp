#include "text/reply_fixtures.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "support/files.h"
#include "treadle/base/file.h"
#include "treadle/base/utf8.h"

namespace treadle::testing {

const Tokenizer& marker_tokenizer() {
  static const Tokenizer tokenizer = Tokenizer::from_json(Json::read(fixture("replies/tokenizer.json")), {});
  return tokenizer;
}

TextConfig reply_config(std::string_view format) {
  const std::string name = std::string(format) + ".jinja";
  TextConfig text = {.tokenizer = marker_tokenizer(),
                     .chat_template = ChatTemplate(read_file(fixture("replies/" + name)), name)};
  for (const char* spelling : {"<|im_end|>", "<|eot_id|>", "</s>", "<turn|>", "<|call|>", "<|return|>"})
    text.stop_tokens.push_back(marker_tokenizer().find_added(spelling).value());
  return text;
}

Json json(std::string_view text) { return Json::parse(text, "test"); }

std::vector<TokenId> ids_of(std::string_view text) { return marker_tokenizer().encode(text); }

std::vector<TokenId> byte_ids_of(std::string_view text) {
  std::vector<TokenId> ids;
  for (const char byte : text) {
    TokenId id = 0;
    while (marker_tokenizer().piece(id) != std::string_view(&byte, 1)) ++id;
    ids.push_back(id);
  }
  return ids;
}

namespace {

void join(Reply& reply, const std::vector<ReplyDelta>& deltas) {
  for (const auto& [kind, text, call] : deltas) {
    EXPECT_FALSE(text.empty());
    require_utf8(text, "A delta");
    if (kind == ReplyDelta::Kind::reasoning) reply.reasoning += text;
    if (kind == ReplyDelta::Kind::content) reply.content += text;
    if (kind == ReplyDelta::Kind::call) reply.calls.push_back({.name = text});
    if (kind == ReplyDelta::Kind::arguments) reply.calls.at(call).arguments += text;
  }
}

}  // namespace

Reply parse_reply(ReplyParser parser, const std::vector<TokenId>& ids) {
  Reply joined;
  for (const TokenId id : ids) join(joined, parser.push(id));
  join(joined, parser.finish());
  const Reply& reply = parser.reply();
  EXPECT_EQ(joined.reasoning, reply.reasoning);
  EXPECT_EQ(joined.content, reply.content);
  EXPECT_TRUE(std::ranges::equal(joined.calls, reply.calls, [](const ToolCall& one, const ToolCall& other) {
    return one.name == other.name && one.arguments == other.arguments;
  }));
  return reply;
}

std::vector<TokenId> allowed_tokens(ConstraintState& state) {
  std::vector<uint32_t> mask(marker_tokenizer().size() / 32 + 3, ~0U);  // as for a padded vocabulary
  state.fill_mask(mask);
  std::vector<TokenId> ids;
  for (TokenId id = 0; id < std::ssize(mask) * 32; ++id) {
    if ((mask[id / 32] >> (id % 32) & 1) != 0) ids.push_back(id);
  }
  return ids;
}

bool allows(const Constraint& constraint, const std::vector<TokenId>& ids) {
  const std::unique_ptr<ConstraintState> state = constraint.start();
  for (const TokenId id : ids) {
    if (!std::ranges::binary_search(allowed_tokens(*state), id)) return false;
    state->accept(id);
  }
  return state->may_end();
}

std::optional<std::vector<TokenId>> random_output(const Constraint& constraint, std::mt19937& random, size_t most) {
  static const std::vector<TokenId> closers = [] {
    std::vector<TokenId> ids = ids_of("</think>[/THINK]<channel|><|end|><|\"|>");
    for (const TokenId id : byte_ids_of("\"]}")) ids.push_back(id);
    return ids;
  }();
  static const std::vector<TokenId> stops = reply_config("hermes").stop_tokens;
  const std::unique_ptr<ConstraintState> state = constraint.start();
  std::vector<TokenId> ids;
  std::vector<TokenId> planned;
  while (ids.size() < most) {
    const std::vector<TokenId> allowed = allowed_tokens(*state);
    EXPECT_FALSE(allowed.empty()) << "a dead end after " << marker_tokenizer().decode(ids);
    if (allowed.empty()) break;
    if (planned.empty()) planned = {closers[random() % closers.size()]};
    if (planned.size() == 1 && random() % 16 == 0) planned = ids_of("\n</parameter>\n");
    if (!std::ranges::binary_search(allowed, planned[0])) planned = {allowed[random() % allowed.size()]};
    if (state->may_end() && (random() % 4 == 0 || std::ranges::count(stops, planned[0]) > 0)) return ids;
    state->accept(ids.emplace_back(planned[0]));
    planned.erase(planned.begin());
  }
  return std::nullopt;
}

}  // namespace treadle::testing
