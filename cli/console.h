// Everything that the program reads from standard input or prints. A terminal is shown control characters as \u001b
// and the like, so that no model or file can steer it; a pipe or a file gets the exact bytes.
#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/base/json.h"
#include "treadle/base/progress.h"

namespace treadle::cli {

/// The reader of standard output has left, as `head` does once it has enough.
class OutputClosed : public std::exception {};

/// Keeps a file that is opened later from taking the number of a standard stream that is closed.
void reserve_standard_streams();

bool input_is_terminal();
bool output_is_terminal();

/// All of standard input. On a terminal, it first says that it waits for `what`.
std::string read_input(std::string_view what);
/// The same as its author meant it (see `clean_text`), and checked to be UTF-8.
std::string read_input_text(std::string_view what);

/// Results, on standard output and unbuffered.
void print(std::string_view text);
void print_json(const Json& value);
/// Rows in aligned columns.
void print_table(const std::vector<std::vector<std::string>>& rows);
/// The same, with every column but the first aligned to the right.
void print_figures(std::vector<std::vector<std::string>> rows);
/// Prints a newline if what was printed last lacks one.
void end_line();

/// One line on standard error.
void note(std::string_view text);
/// The same, leaving the cursor on the line.
void show_prompt(std::string_view text);
/// Whether standard error is a terminal that can redraw a line.
bool can_show_status();
/// Shows a line there until the next status or note replaces it.
void show_status(std::string_view text);

/// Sends the library's notes and progress to standard error.
Reporter console_reporter();

}  // namespace treadle::cli
