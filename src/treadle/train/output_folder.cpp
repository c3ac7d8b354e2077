#include "treadle/train/output_folder.h"

#include <utility>
#include <vector>

#include "treadle/base/file.h"
#include "treadle/base/folders.h"
#include "treadle/base/format.h"

namespace treadle::train {
namespace {

constexpr const char* metrics_file = "metrics.jsonl";
constexpr const char* chart_file = "loss.svg";

}  // namespace

OutputFolder::OutputFolder(std::filesystem::path path, bool resumes) : path_(std::move(path)), made_(!is_there(path_)) {
  const auto lock = [&] {
    lock_.emplace(working_folder(path_) / "run.lock", FileLock::Mode::exclusive, [&] {
      fail(ErrorKind::io, "Another run is writing {}. Wait for it, or name another --output.", path_.string());
    });
  };
  if (is_there(working_folder(path_))) lock();
  require_no_result(resumes);
  make_folder(working_folder(path_));
  if (!lock_) lock();
  for (const auto& file : {checkpoint(), path_ / metrics_file, path_ / chart_file, path_ / "model.safetensors",
                           path_ / "adapter_model.safetensors"}) {
    remove_leftovers(file);
  }
}

OutputFolder::~OutputFolder() {
  if (!made_ || metrics_) return;
  std::error_code ignored;
  std::filesystem::remove_all(working_folder(path_), ignored);
  std::filesystem::remove(path_, ignored);
}

void OutputFolder::require_no_result(bool resumes) const {
  if (has_checkpoint()) {
    if (resumes) return;
    fail(ErrorKind::invalid_argument,
         "{} holds the checkpoint of an earlier run. Add --resume to go on with it, or name another --output.",
         path_.string());
  }
  std::vector<const char*> files = {
      "config.json",    "adapter_config.json",   "model.safetensors",      "adapter_model.safetensors",
      "tokenizer.json", "tokenizer_config.json", "generation_config.json", "chat_template.jinja"};
  // A run that ended before its first checkpoint leaves these two, but also its working folder.
  if (!is_there(working_folder(path_))) files.insert(files.end(), {metrics_file, chart_file});
  for (const char* file : files) {
    if (!is_there(path_ / file)) continue;
    fail(ErrorKind::invalid_argument, "{} already has {}{}. Name a new folder as --output.", path_.string(), file,
         resumes ? ", and no checkpoint to resume" : "");
  }
}

bool OutputFolder::has_checkpoint() const { return is_there(checkpoint()); }

void OutputFolder::begin(const History& history) {
  std::string text;
  for (const Json& line : history.lines()) text += line.dump() + "\n";
  write_file(path_ / metrics_file, text);
  metrics_.emplace(path_ / metrics_file);
}

void OutputFolder::log(const Json& line) { metrics_->write(line.dump() + "\n"); }

void OutputFolder::draw(const History& history) const { write_file(path_ / chart_file, loss_chart(history)); }

}  // namespace treadle::train
