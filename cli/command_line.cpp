// The one file that includes CLI11, which is slow to compile. It splits the arguments; flags.cpp reads their values.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "command.h"
#include "console.h"
#include "output_file.h"
#include "treadle/base/format.h"
#include "treadle/base/strings.h"

namespace treadle::cli {
namespace {

struct Subcommand {
  std::unique_ptr<Command> command;
  Flags flags;
  CLI::App* parser = nullptr;
};

void add_flag(CLI::App& parser, const Flag& flag) {
  // CLI11 takes a string that is not const as the place for the value, so the help must be const.
  const std::string& help = flag.help;
  CLI::Option* option = nullptr;
  switch (flag.kind) {
    case Flag::Kind::positional: parser.add_option(flag.name, CLI::callback_t(), help)->required(); return;
    case Flag::Kind::positionals:
      parser.add_option(flag.name, CLI::callback_t(), help)->required()->allow_extra_args()->take_all();
      return;
    case Flag::Kind::toggle: option = parser.add_flag(flag.name, help)->disable_flag_override(); break;
    case Flag::Kind::optional_value: option = parser.add_flag(flag.name, help); break;
    case Flag::Kind::value: option = parser.add_option(flag.name, CLI::callback_t(), help); break;
  }
  option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)->option_text(flag.value_name)->group(flag.group);
}

Subcommand add_subcommand(CLI::App& program, const CommandEntry& entry) {
  Subcommand result{.command = entry.make(), .parser = program.add_subcommand(entry.name, entry.summary)};
  result.parser->group("Commands")->footer(formatted("Example:\n  {}", entry.example));
  result.command->declare(result.flags);
  for (const Flag& flag : result.flags.all()) add_flag(*result.parser, flag);
  return result;
}

void set_flags(const Subcommand& subcommand) {
  std::vector<Argument> given;
  for (const Flag& flag : subcommand.flags.all()) {
    for (const std::string& value : subcommand.parser->get_option(flag.name)->results()) {
      const bool bare = flag.kind == Flag::Kind::optional_value && value == "true";
      flag.set(bare ? "" : value);
      given.push_back({&flag, value});
    }
  }
  require_outputs_apart(given);
}

/// The arguments last first, as CLI11 wants them. It would take the argument after `--system=` for that flag's value,
/// so the empty value becomes an argument of its own.
std::vector<std::string> prepare_arguments(std::span<char*> arguments, const std::vector<Subcommand>& subcommands) {
  const auto takes_value = [&](std::string_view name) {
    return std::ranges::any_of(subcommands, [&](const Subcommand& subcommand) {
      return std::ranges::any_of(subcommand.flags.all(),
                                 [&](const Flag& flag) { return flag.kind == Flag::Kind::value && flag.name == name; });
    });
  };
  std::vector<std::string> prepared;
  bool is_value = false;
  for (const std::string_view argument : arguments) {
    const std::string_view name = argument.substr(0, argument.size() - 1);
    const bool splits = !is_value && argument.ends_with('=') && takes_value(name);
    prepared.emplace_back(splits ? name : argument);
    if (splits) prepared.emplace_back();
    is_value = !is_value && takes_value(argument);
  }
  std::ranges::reverse(prepared);
  return prepared;
}

}  // namespace

std::unique_ptr<Command> parse_command_line(std::span<const CommandEntry> entries, int count, char** arguments) {
  CLI::App program("Treadle runs language models on its own kernels.", "treadle");
  program.set_help_flag("-h,--help", "Print this help");
  program.set_version_flag("--version", "treadle " TREADLE_VERSION, "Print the version");
  program.require_subcommand(0, 1);
  program.get_formatter()->label("SUBCOMMAND", "COMMAND");
  program.get_formatter()->label("Positionals", "Arguments");
  program.get_formatter()->label("REQUIRED", "");
  std::vector<Subcommand> subcommands;
  for (const CommandEntry& entry : entries) subcommands.push_back(add_subcommand(program, entry));
  program.footer("`treadle COMMAND --help` lists a command's flags.");

  try {
    program.parse(prepare_arguments(std::span(arguments, count).subspan(std::min(count, 1)), subcommands));
  } catch (const CLI::CallForHelp&) {
    print(program.help());
    return nullptr;
  } catch (const CLI::CallForVersion&) {
    print(program.version() + "\n");
    return nullptr;
  } catch (const CLI::ParseError& error) {
    if (!program.get_subcommands().empty()) throw UsageError(formatted("{}.", error.what()));
  }
  for (Subcommand& subcommand : subcommands) {
    if (!subcommand.parser->parsed()) continue;
    set_flags(subcommand);
    return std::move(subcommand.command);
  }
  const std::string names = joined(entries, ", ", &CommandEntry::name);
  const std::string problem = count > 1 ? formatted("\"{}\" is not a command", arguments[1]) : "A command is needed";
  throw UsageError(formatted("{}. The commands are {}.", problem, names));
}

}  // namespace treadle::cli
