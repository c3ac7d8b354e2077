#pragma once

#include <memory>
#include <span>

#include "flags.h"

namespace treadle::cli {

class Command {
 public:
  virtual ~Command() = default;

  virtual void declare(Flags& flags) = 0;
  /// Called with the flags set. It fails by throwing.
  virtual void run() = 0;
};

struct CommandEntry {
  const char* name;
  const char* summary;
  const char* example;
  std::unique_ptr<Command> (*make)();
};

/// The command that the arguments name, with its flags set; null where they asked for --help or --version, which has
/// then been printed.
std::unique_ptr<Command> parse_command_line(std::span<const CommandEntry> entries, int count, char** arguments);

std::unique_ptr<Command> make_run();
std::unique_ptr<Command> make_chat();
std::unique_ptr<Command> make_embed();
std::unique_ptr<Command> make_serve();
std::unique_ptr<Command> make_train();
std::unique_ptr<Command> make_pull();
std::unique_ptr<Command> make_list();
std::unique_ptr<Command> make_rm();
std::unique_ptr<Command> make_inspect();
std::unique_ptr<Command> make_tokenize();
std::unique_ptr<Command> make_template();
std::unique_ptr<Command> make_eval();
std::unique_ptr<Command> make_bench();
std::unique_ptr<Command> make_trace();
std::unique_ptr<Command> make_profile();
std::unique_ptr<Command> make_convert();
std::unique_ptr<Command> make_fit();
std::unique_ptr<Command> make_predict();
std::unique_ptr<Command> make_completion();

}  // namespace treadle::cli
