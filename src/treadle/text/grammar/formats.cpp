// Each pattern holds the usual spellings of its format, and only valid ones.
#include <map>

#include "treadle/text/grammar/automaton.h"

namespace treadle::grammar {
namespace {

std::map<std::string_view, std::string> format_patterns() {
  const std::string leap_year = R"(([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00))";
  const std::string day = R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  const std::string date = R"(([1-9]\d{3}-)" + day + "|" + leap_year + "-02-29)";
  const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = clock + R"(:[0-5]\d(\.\d{1,9})?(Z|[-+])" + clock + ")";
  const std::string hours = R"(T(\d{1,9}H(\d{1,9}M(\d{1,9}S)?)?|\d{1,9}M(\d{1,9}S)?|\d{1,9}S))";
  const std::string days = R"((\d{1,9}Y(\d{1,9}M(\d{1,9}D)?)?|\d{1,9}M(\d{1,9}D)?|\d{1,9}D))";

  const std::string label = "[A-Za-z0-9](-?[A-Za-z0-9]){0,23}";
  const std::string host = label + R"((\.)" + label + "){0,4}";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string group = "[0-9a-fA-F]{1,4}";
  std::string ipv6 = "(" + group + ":){7}" + group + "|::(" + group + "(:" + group + "){0,6})?";
  for (int before = 1; before <= 7; ++before) {
    ipv6 += "|(" + group + ":){" + std::to_string(before) + "}:";
    if (before < 7) ipv6 += "(" + group + "(:" + group + "){0," + std::to_string(6 - before) + "})?";
  }
  const std::string letter = R"(([\w.~!$&'()*+,;=:@-]|%[0-9a-fA-F]{2}))";
  const std::string path = "(/" + letter + "*)*";
  const std::string ending = R"((\?()" + letter + "|[/?])*)?(#(" + letter + "|[/?])*)?";
  const std::string authority = R"(//([A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?(:\d{1,4})?)?)";
  const std::string uri = "[a-z][a-z0-9+.-]{0,15}:(" + authority + "|" + letter + "+)" + path + ending;

  return {
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"duration", "P(" + days + "(" + hours + ")?|" + hours + R"(|\d{1,9}W))"},
      {"email", R"([\w+-]+(\.[\w+-]+)*@()" + label + R"(\.){1,4}[A-Za-z]{2,24})"},
      {"hostname", host},
      {"ipv4", octet + R"((\.)" + octet + "){3}"},
      {"ipv6", ipv6},
      {"uri", uri},
      {"uri-reference", uri + R"(|(/?[\w.~-]+)" + path + "|/)?" + ending},
      {"uuid", "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"},
  };
}

}  // namespace

std::string format_pattern(std::string_view format) {
  static const auto patterns = format_patterns();
  const auto found = patterns.find(format);
  return found == patterns.end() ? "" : "^(" + found->second + ")$";
}

}  // namespace treadle::grammar
