#include "treadle/text/jinja/builtin.h"

#include <algorithm>

#include "treadle/base/format.h"

namespace treadle::jinja {

Value Builtin::operator()(const Value& self, const Arguments& arguments) const {
  spend(2);
  Call call{self, arguments};
  if (parameters == "*") return run(call);
  const bool takes_names = !parameters.starts_with('/');
  size_t count = 0;
  size_t named = 0;
  for (size_t at = takes_names ? 0 : 1; at < parameters.size(); ++count) {
    const size_t end = std::min(parameters.find(' ', at), parameters.size());
    const bool optional = parameters[end - 1] == '?';
    const std::string_view parameter = parameters.substr(at, end - at - size_t{optional});
    at = end + 1;
    if (count < arguments.positional.size()) {
      call.bound[count] = &arguments.positional[count];
    } else if (const Value* value = takes_names ? arguments.named.find(parameter) : nullptr) {
      call.bound[count] = value;
      ++named;
    } else if (!optional) {
      fail(ErrorKind::invalid_data, "'{}' needs the argument '{}'.", name, parameter);
    }
  }
  if (arguments.positional.size() > count || arguments.named.size() > named) {
    fail(ErrorKind::invalid_data, "'{}' was given an argument that it does not take. Its parameters are ({}).", name,
         parameters.substr(takes_names ? 0 : 1));
  }
  return run(call);
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  spend(table.size() / 8);
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

const Builtin* find_filter(std::string_view name) {
  const Builtin* filter = find_builtin(scalar_filters(), name);
  return filter != nullptr ? filter : find_builtin(sequence_filters(), name);
}

const Builtin& require_filter(std::string_view name) {
  const Builtin* filter = find_filter(name);
  if (filter == nullptr) fail(ErrorKind::unsupported, "the filter '{:.80}' is unknown or not supported.", name);
  return *filter;
}

const Builtin& require_test(std::string_view name) {
  const Builtin* test = find_builtin(tests(), name);
  if (test == nullptr) fail(ErrorKind::unsupported, "the test '{:.80}' is unknown or not supported.", name);
  return *test;
}

}  // namespace treadle::jinja
