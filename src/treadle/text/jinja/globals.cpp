// The functions that every template sees, but for `namespace`, whose results the evaluator owns.
#include <charconv>
#include <ctime>
#include <iomanip>
#include <sstream>

#include "treadle/base/format.h"
#include "treadle/base/system.h"
#include "treadle/text/jinja/builtin.h"
#include "treadle/text/jinja/printing.h"

namespace treadle::jinja {
namespace {

Value range(const Call& call) {
  constexpr size_t longest = 100'000;  // as in the sandbox of transformers
  const bool has_start = call.arguments.positional.size() > 1;
  const int64_t stop = call[has_start ? 1 : 0].integer();
  const int64_t step = call.get(2, 1).integer();
  if (step == 0) fail(ErrorKind::invalid_data, "the step of a range cannot be zero.");
  Items items;
  for (int64_t at = has_start ? call[0].integer() : 0; step > 0 ? at < stop : at > stop;) {
    if (items.size() == longest) fail(ErrorKind::limit, "a range may have at most {} items.", with_commas(longest));
    items.push(at);
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return {std::move(items), Kind::range};
}

Value raise_exception(const Call& call) {
  fail(ErrorKind::invalid_argument, "the template refuses this input: {:.2000}", to_text(call[0]).view());
}

std::tm current_time() {
  std::tm parts{};
  std::time_t seconds = std::time(nullptr);
  const std::optional<std::string> fixed = environment("SOURCE_DATE_EPOCH");
  if (!fixed) return *localtime_r(&seconds, &parts);
  const auto [end, error] = std::from_chars(fixed->data(), fixed->data() + fixed->size(), seconds);
  if (error != std::errc() || *end != '\0' || gmtime_r(&seconds, &parts) == nullptr) {
    fail(ErrorKind::invalid_argument, "SOURCE_DATE_EPOCH is '{}', but must be a number of seconds since 1970.", *fixed);
  }
  return parts;
}

std::string format_time(const std::tm& time, const std::string& directive) {
  spend(64);
  if (directive == "%z" || directive == "%Z") return "";  // transformers asks for a time without a zone
  if (directive.size() < 2 ||
      std::string_view("aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyY%").find(directive.back()) == Text::npos) {
    fail(ErrorKind::unsupported, "strftime_now does not support '{}'.", directive);
  }
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  stream << std::put_time(&time, std::string{'%', directive.back()}.c_str());
  const std::string text = stream.str();
  if (directive.size() == 2) return text;
  return text.substr(std::min(text.find_first_not_of("0 "), text.size() - 1));
}

Value strftime_now(const Call& call) {
  spend(64);
  const Text pattern = call[0].text();
  const std::tm time = current_time();
  Text result;
  size_t done = 0;
  for (size_t at = pattern.find("%"); at != Text::npos; at = pattern.find("%", done)) {
    result.append(pattern.part(done, at));
    done = pattern.next(pattern.view().substr(at).starts_with("%-") ? at + 2 : at + 1);
    result.append(format_time(time, std::string(pattern.part(at, done).view())), pattern.literal(at));
  }
  return result.append(pattern.part(done));
}

constexpr Builtin functions[] = {
    {"dict", "*", [](const Call& call) -> Value { return make_dict(call.arguments); }},
    {"raise_exception", "message", raise_exception},
    {"range", "/start stop? step?", range},
    {"strftime_now", "format", strftime_now},
};

}  // namespace

std::span<const Builtin> global_functions() { return functions; }

Dict make_dict(const Arguments& arguments) {
  if (arguments.positional.size() > 1) fail(ErrorKind::invalid_data, "a dictionary is made from one argument at most.");
  Dict result;
  for (const Value& source : arguments.positional) {
    if (source.is(Kind::undefined)) source.refuse("a dictionary");
    for (const Value& item : source.is(Kind::dict) ? source.dict().pairs() : collect(source)) {
      const Items pair = collect(item);
      if (pair.size() != 2) item.refuse("a pair of a key and a value");
      result.set(pair[0], pair[1]);
    }
  }
  for (size_t i = 0; i < arguments.named.size(); ++i)
    result.set(arguments.named.keys()[i], arguments.named.values()[i]);
  return result;
}

}  // namespace treadle::jinja
