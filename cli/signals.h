#pragma once

namespace treadle::cli {

/// From here on, a signal that would end the program gives a message and exit status 1, and a write to a closed pipe
/// or past a size limit fails like any other write.
void install_signal_handlers();

/// Remembers the terminal's settings, so that an exit on a signal leaves it as it is now.
void restore_terminal_on_exit();

/// While one lives, Ctrl-C is only recorded, for work that has something to finish or to keep. Scopes nest, and
/// the end of one forgets what was recorded.
class InterruptScope {
 public:
  enum class Repeat { exits, is_recorded };

  /// `repeat` says what a second Ctrl-C does.
  explicit InterruptScope(Repeat repeat = Repeat::exits);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

  bool interrupted() const;
  void throw_if_interrupted() const;

 private:
  int allowed_outside_;
};

}  // namespace treadle::cli
