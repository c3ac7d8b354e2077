#include "signals.h"

#include <termios.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <exception>
#include <limits>
#include <stdexcept>
#include <string_view>

namespace treadle::cli {
namespace {

std::atomic<int> interrupts;
std::atomic<int> interrupts_allowed;
std::atomic<bool> exiting;
std::atomic<bool> terminal_is_saved;
termios saved_terminal;

/// Safe in a signal handler, and from several threads at once.
[[noreturn]] void exit_with(std::string_view message) {
  if (exiting.exchange(true)) {
    while (true) ::pause();
  }
  if (terminal_is_saved) ::tcsetattr(STDIN_FILENO, TCSANOW, &saved_terminal);
  if (::isatty(STDERR_FILENO) != 1) message.remove_prefix(1);  // only a terminal's cursor may be inside a line
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, message.data(), message.size());
  ::_exit(1);
}

void on_interrupt(int) {
  if (++interrupts > interrupts_allowed) exit_with("\ntreadle: Interrupted.\n");
}

void on_termination(int) { exit_with("\ntreadle: Terminated.\n"); }

void on_bus_error(int) {
  exit_with("\ntreadle: A model file was cut short or became unreadable while in use. Restore it and run again.\n");
}

void handle(int signal, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = 0;  // without SA_RESTART, Ctrl-C ends a wait for input
  sigfillset(&action.sa_mask);
  ::sigaction(signal, &action, nullptr);
}

}  // namespace

void install_signal_handlers() {
  handle(SIGPIPE, SIG_IGN);
  handle(SIGXFSZ, SIG_IGN);
  handle(SIGINT, on_interrupt);
  handle(SIGTERM, on_termination);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) handle(SIGHUP, on_termination);  // `nohup` keeps its effect
  handle(SIGBUS, on_bus_error);
  std::set_terminate([] { exit_with("\ntreadle: Out of memory or threads, or an internal error.\n"); });
}

void restore_terminal_on_exit() { terminal_is_saved = ::tcgetattr(STDIN_FILENO, &saved_terminal) == 0; }

InterruptScope::InterruptScope(Repeat repeat)
    : allowed_outside_(interrupts_allowed.exchange(repeat == Repeat::exits ? 1 : std::numeric_limits<int>::max())) {}

InterruptScope::~InterruptScope() {
  interrupts_allowed = allowed_outside_;
  interrupts = 0;
}

bool InterruptScope::interrupted() const { return interrupts > 0; }

void InterruptScope::throw_if_interrupted() const {
  if (interrupted()) throw std::runtime_error("Interrupted.");
}

}  // namespace treadle::cli
