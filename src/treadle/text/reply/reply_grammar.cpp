#include "treadle/text/reply/reply_grammar.h"

#include "treadle/base/format.h"
#include "treadle/text/grammar/schema_grammar.h"

namespace treadle::replies {
namespace {

using grammar::Automaton;
using grammar::CharacterSet;
using grammar::StateId;
using grammar::Syntax;

/// Like those of `Grammar`, each function adds a path from a state and returns the state in which it ends.
class Builder {
 public:
  Builder(const Dialect& dialect, const ReplyOptions& options) : dialect_(dialect), options_(options) {}

  grammar::Grammar build(Opening opening) {
    const StateId answer = grammar_.add();
    if (opening != Opening::reasoning) grammar_.link(0, answer);
    if (opening != Opening::answer) grammar_.link(reasoning(opening), answer);
    if (dialect_.tools == ToolFormat::harmony) {
      harmony_answer(answer);
    } else {
      marked_answer(answer);
    }
    return std::move(grammar_);
  }

 private:
  StateId text(StateId from, std::string_view spelling) { return grammar_.text(from, dialect_.marked(spelling)); }
  StateId maybe(StateId from, std::string_view spelling) { return grammar_.optional(from, text(from, spelling)); }
  StateId space(StateId from) { return spelling_.space(from); }

  /// Markers that are control tokens need no avoiding: no text spells one.
  Automaton text_without(std::string_view marker) {
    if (marker.empty() || marker.starts_with('\xFF')) return texts_of(CharacterSet::all(), 0, grammar_.budget());
    return grammar::texts_without(grammar::characters_of(marker));
  }

  StateId reasoning(Opening opening) {
    const bool is_harmony = dialect_.tools == ToolFormat::harmony;
    const StateId loop = grammar_.add();
    grammar_.link(opening == Opening::reasoning ? 0 : grammar_.text(is_harmony ? 0 : space(0), dialect_.reasoning_open),
                  loop);
    const StateId thought = grammar_.bytes(loop, text_without(dialect_.reasoning_close));
    if (dialect_.call_open.starts_with('\xFF')) {  // reasoning may mention a call
      for (const std::string& marker : {dialect_.call_open, dialect_.call_close}) {
        if (marker.starts_with('\xFF')) grammar_.link(grammar_.text(thought, marker), loop);
      }
    }
    const StateId closed = grammar_.text(thought, dialect_.reasoning_close);
    return is_harmony ? text(closed, "<|start|>assistant") : closed;
  }

  StateId schema_content(StateId from) {
    return add_value(grammar_, spelling_, space(from), *options_.schema, {.name = "The schema"});
  }

  StateId free_content(StateId from) {
    Automaton texts = text_without(options_.tools.empty() ? "" : dialect_.call_open);
    if (dialect_.tools == ToolFormat::llama3 && may_call(options_) && !options_.continues)  // that would be a call
      texts = intersection(texts, pattern_texts(R"(^[ \t\r\n]*([^{ \t\r\n]|$))", grammar_.budget()), grammar_.budget());
    return grammar_.bytes(from, texts);
  }

  StateId arguments(StateId from, const Tool& tool, Syntax::Kind kind = Syntax::Kind::json) {
    const bool is_enforced = tool.strict || must_call(options_);
    const Json none = Json::Object{{"properties", Json::Object{}}};
    const Json any = true;
    const Json& declared = tool.parameters.is_null() ? none : tool.parameters;
    return add_value(grammar_, spelling_, from, is_enforced ? declared : any,
                     {.name = formatted("The parameters of the tool {}", tool.name),
                      .syntax = {kind, dialect_.quote},
                      .must_be_object = true});
  }

  /// One path for each tool that may be called.
  template <class Path>
  StateId any_tool(StateId from, const Path& path) {
    const StateId end = grammar_.add();
    for (const Tool& tool : options_.tools) {
      if (options_.required_tool.empty() || tool.name == options_.required_tool) grammar_.link(path(from, tool), end);
    }
    return end;
  }

  StateId json_call(StateId from, std::string_view key) {
    const StateId named = spelling_.key(space(text(from, "{")), "name", {});
    const StateId end = any_tool(named, [&](StateId at, const Tool& tool) {
      at = space(grammar_.text(at, Json(tool.name).dump() + ","));
      return arguments(spelling_.key(at, std::string(key), {}), tool);
    });
    return text(space(end), "}");
  }

  bool may_repeat() const { return options_.parallel_calls && options_.required_tool.empty(); }

  StateId mistral_list(StateId from) {
    const StateId first = grammar_.add();
    grammar_.link(text(space(from), "["), first);
    const StateId end = json_call(space(first), "arguments");
    if (may_repeat()) grammar_.link(text(end, ","), first);
    return text(space(end), "]");
  }

  /// After the opening marker.
  StateId call(StateId from) {
    switch (dialect_.tools) {
      case ToolFormat::qwen_xml:
        return any_tool(text(from, "\n<function="), [&](StateId at, const Tool& tool) {
          return text(arguments(grammar_.text(at, tool.name + ">"), tool, Syntax::Kind::xml_arguments),
                      "</function>\n");
        });
      case ToolFormat::llama3: return json_call(space(from), "parameters");
      case ToolFormat::mistral_list: return mistral_list(from);
      case ToolFormat::mistral:
        return any_tool(from, [&](StateId at, const Tool& tool) {
          at = grammar_.text(at, tool.name);
          const Automaton id = pattern_texts("^[A-Za-z0-9]{9}$", grammar_.budget());
          if (dialect_.marked("[CALL_ID]").starts_with('\xFF'))
            at = grammar_.optional(at, grammar_.bytes(text(at, "[CALL_ID]"), id));
          return arguments(text(at, "[ARGS]"), tool);
        });
      case ToolFormat::gemma4:
        return any_tool(text(from, "call:"), [&](StateId at, const Tool& tool) {
          return arguments(grammar_.text(at, tool.name), tool, Syntax::Kind::gemma);
        });
      default: return space(json_call(space(from), "arguments"));
    }
  }

  void marked_answer(StateId from) {
    const StateId calls = grammar_.add();
    const bool is_llama = dialect_.tools == ToolFormat::llama3;
    grammar_.link(space(from), calls);
    if (!must_call(options_)) {
      const StateId end = options_.schema ? schema_content(from) : free_content(from);
      grammar_.accept(end);
      if (!options_.schema && !is_llama) grammar_.link(end, calls);
    }
    if (!may_call(options_)) return;
    const StateId opened = grammar_.text(calls, dialect_.call_open);
    if (is_llama) grammar_.link(calls, opened);
    const StateId end = grammar_.text(call(opened), dialect_.call_close);
    grammar_.accept(end);
    if (may_repeat() && !is_llama && dialect_.tools != ToolFormat::mistral_list) grammar_.link(space(end), calls);
  }

  void harmony_calls(StateId from) {
    grammar_.accept(any_tool(from, [&](StateId at, const Tool& tool) {
      // The model names the recipient after the channel, and the template before it.
      const std::string recipient = " to=functions." + tool.name;
      const StateId named = grammar_.text(text(at, "<|channel|>commentary"), recipient);
      grammar_.link(text(grammar_.text(at, recipient), "<|channel|>commentary"), named);
      return arguments(text(json_label(named), "<|message|>"), tool);
    }));
  }

  StateId json_label(StateId from) {
    return grammar_.optional(from, text(maybe(maybe(from, " "), "<|constrain|>"), "json"));
  }

  void harmony_answer(StateId from) {
    const StateId calls = grammar_.add();
    if (!options_.continues) grammar_.link(from, calls);
    if (may_call(options_)) harmony_calls(calls);
    if (must_call(options_)) return;
    if (options_.schema)
      return grammar_.accept(schema_content(text(json_label(text(from, "<|channel|>final")), "<|message|>")));
    const Automaton words = text_without(dialect_.reasoning_close);
    grammar_.accept(grammar_.bytes(options_.continues ? from : text(from, "<|channel|>final<|message|>"), words));
    const StateId preamble = grammar_.bytes(text(calls, "<|channel|>commentary<|message|>"), words);
    grammar_.link(text(preamble, "<|end|><|start|>assistant"), from);
  }

  const Dialect& dialect_;
  const ReplyOptions& options_;
  grammar::Grammar grammar_;
  grammar::Spelling spelling_{grammar_};
};

}  // namespace

grammar::Grammar reply_grammar(const Dialect& dialect, const ReplyOptions& options, Opening opening) {
  return Builder(dialect, options).build(opening);
}

}  // namespace treadle::replies
