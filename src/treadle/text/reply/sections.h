#pragma once

#include <memory>

#include "treadle/text/reply/dialect.h"
#include "treadle/text/reply/output.h"

namespace treadle::replies {

/// Divides a reply into reasoning, content and calls, a byte at a time. Its arguments must outlive it.
class Sections {
 public:
  virtual ~Sections() = default;

  virtual void push(char byte) = 0;
  virtual void finish() = 0;
  virtual bool in_reasoning() const = 0;
};

/// Optional reasoning, and then content with calls in it.
std::unique_ptr<Sections> marked_sections(const Dialect& dialect, const ReplyOptions& options, Opening opening,
                                          Output& output);
/// Harmony's messages, each with a header that names its channel.
std::unique_ptr<Sections> harmony_sections(const Dialect& dialect, const ReplyOptions& options, Opening opening,
                                           Output& output);

ReplyParser make_parser(std::shared_ptr<const Dialect> dialect, const ReplyOptions& options, Opening opening);

}  // namespace treadle::replies
