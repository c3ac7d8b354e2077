#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "treadle/text/reply.h"

namespace treadle::replies {

/// Gathers a reply and its deltas. It leaves out the white space that only sets reasoning and calls apart.
class Output {
 public:
  /// `may_call` holds back white space at the end of the content, in case a call follows.
  explicit Output(bool may_call) : may_call_(may_call) {}

  void reasoning(std::string_view text);
  void content(std::string_view text);
  /// White space is no content until something else is.
  void start_answer() { trims_content_ = true; }

  void start_call(std::string_view name);
  void arguments(std::string_view json);
  void end_call();
  bool in_call() const { return in_call_; }

  void finish();
  const Reply& reply() const { return reply_; }
  std::vector<ReplyDelta> take_deltas();

 private:
  void add(ReplyDelta::Kind kind, std::string& whole, std::string_view text);

  Reply reply_;
  std::vector<ReplyDelta> deltas_;
  std::string reasoning_space_;
  std::string content_space_;
  bool may_call_;
  bool trims_content_ = false;
  bool in_call_ = false;
  bool in_control_token_ = false;
};

}  // namespace treadle::replies
