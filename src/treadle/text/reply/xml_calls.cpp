// Qwen's XML calls, turned into JSON as they come. A value has no quotes, so its type comes from the tool's schema.
#include <set>

#include "treadle/text/grammar/schema_terms.h"
#include "treadle/text/reply/call_reader.h"
#include "treadle/text/reply/scanner.h"

namespace treadle::replies {
namespace {

using grammar::Types;
using Schemas = std::set<const Json*>;

/// Adds every schema that these refer to or offer as an alternative. Unlike a constraint, it takes any schema at all.
Schemas with_parts(const Json& root, Schemas all) {
  std::vector<const Json*> pending(all.begin(), all.end());
  const auto add = [&](const Json* schema) {
    if (schema != nullptr && all.insert(schema).second) pending.push_back(schema);
  };
  while (!pending.empty()) {
    const Json& schema = *pending.back();
    pending.pop_back();
    if (const Json* reference = schema.find("$ref"); reference != nullptr && reference->is_string())
      add(grammar::resolve_reference(root, reference->string()));
    for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
      if (const Json* list = schema.find(keyword); list != nullptr && list->is_array()) {
        for (const Json& each : list->array()) add(&each);
      }
    }
  }
  return all;
}

Types named_types(const Json& schema) {
  Types types = 0;
  if (const Json* names = schema.find("type")) {
    for (const Json& name : names->is_array() ? names->array() : Json::Array{*names})
      types |= name.is_string() ? grammar::type_named(name.string()) : 0;
  }
  if (const Json* values = schema.find("enum"); values != nullptr && values->is_array()) {
    for (const Json& value : values->array()) types |= grammar::type_of(value);
  }
  if (const Json* value = grammar::member(schema, "const")) types |= grammar::type_of(*value);
  return types;
}

Types parameter_types(const Json& root, const std::string& name) {
  Schemas schemas;
  for (const Json* object : with_parts(root, {&root})) {
    const Json* properties = object->find("properties");
    const Json* listed = properties != nullptr ? properties->find(name) : nullptr;
    schemas.insert(listed != nullptr ? listed : object->find("additionalProperties"));
  }
  schemas.erase(nullptr);
  Types types = 0;
  for (const Json* schema : with_parts(root, schemas)) types |= named_types(*schema);
  return types == 0 ? grammar::type::all : types;
}

class XmlCall final : public CallReader {
 public:
  XmlCall(Output& output, const Dialect& dialect, std::span<const Tool> tools)
      : output_(output), tools_(tools), between_({"<parameter=", "</function>", dialect.call_close}) {}

  Status push(char byte) override {
    if (!output_.in_call()) return read_name(byte);
    if (part_ == Part::key) {
      read_key(byte);
    } else if (part_ != Part::between) {
      read_value(byte);
    } else if (const std::string_view marker = between_.push(byte).marker; marker == "<parameter=") {
      part_ = Part::key;
    } else if (!marker.empty()) {
      output_.arguments("}");
      return Status::ended;
    }
    return Status::more;
  }

 private:
  enum class Part { between, key, value_start, value };

  Status read_name(char byte) {
    const Status status = name_.push(byte);
    if (status != Status::ended) return status;
    output_.start_call(unmarked(name_.name()));
    output_.arguments("{");
    return Status::more;
  }

  void read_key(char byte) {
    if (byte != '>') {
      text_ += byte;
      return;
    }
    const std::string key = unmarked(std::exchange(text_, {}));
    const auto tool = std::ranges::find(tools_, name_.name(), &Tool::name);
    types_ = tool == tools_.end() ? grammar::type::all : parameter_types(tool->parameters, key);
    output_.arguments((std::exchange(is_first_, false) ? "" : ",") + Json(key).dump() + (streams() ? ":\"" : ":"));
    part_ = Part::value_start;
  }

  void read_value(char byte) {
    if (std::exchange(part_, Part::value) == Part::value_start && byte == '\n') return;
    const Scanner::Step step = value_.push(byte);
    if (streams()) {
      output_.arguments(json_escaped(step.text));
    } else {
      text_ += step.text;
    }
    if (step.marker.empty()) return;
    output_.arguments(streams() ? "\"" : typed(unmarked(std::exchange(text_, {}))));
    part_ = Part::between;
  }

  /// A string, unless the text is JSON of another type that the parameter may have.
  std::string typed(const std::string& text) const {
    const std::optional<Json> value = parsed_value(text);
    const bool may_be_string = (types_ & grammar::type::string) != 0;
    if (!value || value->is_string() || (may_be_string && (types_ & grammar::type_of(*value)) == 0))
      return Json(text).dump();
    return value->is_bool() || value->is_null() ? value->dump() : std::string(trimmed(text));
  }

  bool streams() const { return types_ == grammar::type::string; }

  Output& output_;
  std::span<const Tool> tools_;
  NameReader name_{"<function=", ">"};
  Scanner between_;
  Scanner value_{std::vector<std::string>{"\n</parameter>", "</parameter>"}};
  Part part_ = Part::between;
  std::string text_;  // of a key, or of a value that cannot stream
  Types types_ = 0;
  bool is_first_ = true;
};

}  // namespace

std::unique_ptr<CallReader> xml_call_reader(Output& output, const Dialect& dialect, std::span<const Tool> tools) {
  return std::make_unique<XmlCall>(output, dialect, tools);
}

}  // namespace treadle::replies
