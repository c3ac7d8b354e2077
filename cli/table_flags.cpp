#include "table_flags.h"

#include "treadle/base/thread_pool.h"

namespace treadle::cli {
namespace {

/// A flag with two words, of which the second sets `target`.
Flag either(const std::string& name, const std::vector<std::string>& words, std::optional<bool>& target,
            const std::string& help) {
  return {.name = name,
          .value_name = words[0] + "|" + words[1],
          .help = help,
          .set = [=, &target](const std::string& word) {
            require_choice(word, words, name);
            target = word == words[1];
          }};
}

char parse_delimiter(const std::string& text) {
  if (text == "tab" || text == "\\t") return '\t';
  if (text.size() != 1 || std::string_view("\"\r\n").find(text[0]) != std::string_view::npos) {
    throw UsageError("--delimiter must be one character other than a quote, or `tab`.");
  }
  return text[0];
}

}  // namespace

void TableFlags::declare(Flags& flags) {
  flags.positional("DATA", path, "A CSV, TSV or .xlsx file, or - for standard input");
  flags.integer("--threads", options.threads, {1, ThreadPool::max_workers}, "Default: one for each core");
  flags.group("Where the file leaves doubt");
  flags.add({.name = "--sheet",
             .value_name = "NAME",
             .help = "A workbook's sheet, by name or by number from 1",
             .set = [this](const std::string& name) { options.sheet = name; }});
  flags.integer("--header-line", options.header_line, {}, "The line that names the columns; 0 if there is none");
  flags.add({.name = "--delimiter",
             .value_name = "MARK",
             .help = "What parts the fields: one character, or `tab`",
             .set = [this](const std::string& text) { options.delimiter = parse_delimiter(text); }});
  flags.add({.name = "--encoding",
             .value_name = "NAME",
             .help = "Such as windows-1250 or shift_jis",
             .set = [this](const std::string& name) { options.encoding = name; }});
  flags.add(either("--decimal", {"point", "comma"}, conventions.decimal_comma, "The mark in 1.5 or 1,5"));
  flags.add(either("--dates", {"dmy", "mdy"}, conventions.month_first, "The order in 01/02/2024"));
  flags.list("--missing", "TEXT", conventions.missing, "Another spelling of a missing value");
  flags.list("--not-missing", "TEXT", conventions.not_missing, "A spelling such as NA or - that is a value here");
  flags.toggle("--keep-totals", keep_totals, "Take rows that look like totals or units for records");
}

Table TableFlags::read(std::vector<std::string> wanted) {
  options.wanted = std::move(wanted);
  return read_table(path, options);
}

}  // namespace treadle::cli
