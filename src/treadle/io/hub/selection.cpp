#include "treadle/io/hub/selection.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/io/file_names.h"
#include "treadle/io/safetensors_index.h"

namespace treadle::hub {
namespace {

constexpr std::string_view extension = ".gguf";
constexpr std::string_view word_ends = "-./";  // not the underscore, so that q4_k does not match q4_k_m
constexpr size_t max_models = 1000;

bool starts_word(std::string_view stem, size_t at) {
  return at == 0 || stem[at - 1] == '_' || word_ends.find(stem[at - 1]) != std::string_view::npos;
}

/// 3 where the tag is the whole stem, 2 where it ends it, 1 where it is among its words, and otherwise 0.
int closeness(std::string_view stem, std::string_view tag) {
  int best = 0;
  for (size_t at = stem.find(tag); at != std::string_view::npos; at = stem.find(tag, at + 1)) {
    const size_t end = at + tag.size();
    if (!starts_word(stem, at)) continue;
    if (end == stem.size()) return at == 0 ? 3 : 2;
    if (word_ends.find(stem[end]) != std::string_view::npos) best = 1;
  }
  return best;
}

std::vector<const GgufModel*> closest(const std::vector<GgufModel>& models, std::string_view tag) {
  if (tag.ends_with(extension)) tag.remove_suffix(extension.size());
  std::vector<const GgufModel*> found;
  int best = 1;
  for (const GgufModel& model : models) {
    const int score = closeness(model.stem, tag);
    if (score > best) found.clear();
    if (score >= best) found.push_back(&model);
    best = std::max(best, score);
  }
  return found;
}

bool starts_with_format(std::string_view text) {
  return std::ranges::any_of(std::array<std::string_view, 7>{"q", "iq", "tq", "f", "fp", "bf", "mxfp"},
                             [&](auto prefix) {
                               return text.size() > prefix.size() && text.starts_with(prefix) &&
                                      std::isdigit(static_cast<unsigned char>(text[prefix.size()])) != 0;
                             });
}

/// The word that names the model's format, or else the shortest ending of its stem that tells it from the others.
std::string short_tag(const GgufModel& model, const std::vector<GgufModel>& models) {
  const std::string_view stem = model.stem;
  const auto picks_it = [&](std::string_view tag) { return closest(models, tag) == std::vector{&model}; };
  for (size_t at = stem.size(); at-- > 0;) {
    const std::string_view word = stem.substr(at, stem.find_first_of(word_ends, at) - at);
    if (starts_word(stem, at) && starts_with_format(word) && picks_it(word)) return std::string(word);
  }
  for (size_t at = stem.size() - 1; at > 0; --at) {
    if (word_ends.find(stem[at - 1]) != std::string_view::npos && picks_it(stem.substr(at)))
      return model.stem.substr(at);
  }
  return model.stem;
}

std::string choices(const Name& name, const std::vector<GgufModel>& models) {
  std::vector<std::string> tags;
  for (const GgufModel& model : models) tags.push_back(model.tag);
  return formatted("Write {}:TAG with one of: {}.", name.repository, io::printable_list(tags));
}

/// The first part that a split model's file names call for, and that is not there.
std::optional<std::string> missing_part(const GgufModel& model) {
  const std::optional<io::SplitName> split = io::SplitName::parse(model.parts[0], extension);
  for (int number = 1; split && number <= split->count; ++number) {
    std::string part = split->sibling(number, extension);
    if (!std::ranges::binary_search(model.parts, part)) return part;
  }
  return std::nullopt;
}

Selection select_gguf(const Name& name, const std::vector<GgufModel>& models) {
  if (models.empty()) {
    return {.problem = formatted(
                "{0} has no GGUF files. Write {0} with no tag; --quantize then gives a format such as q4_k_m.",
                name.repository)};
  }
  const std::string tag = name.tag.empty() ? "q4_k_m" : name.tag;
  const auto found = name.tag.empty() && models.size() == 1 ? std::vector{models.data()} : closest(models, tag);
  if (found.size() != 1) {
    return {.problem = formatted("{} has {} for {}. {}", name.repository,
                                 found.empty() ? "no GGUF file" : "several GGUF files", io::printable(tag),
                                 choices(name, models))};
  }
  Selection selection{.weights = found[0]->parts, .is_gguf = true, .tag = found[0]->tag};
  if (const std::optional<std::string> part = missing_part(*found[0])) {
    selection.problem =
        formatted("{} lacks {}, a part of the model. {}", name.repository, io::printable(*part), choices(name, models));
  }
  return selection;
}

std::vector<std::string> text_files(const std::vector<std::string>& paths) {
  std::vector<std::string> wanted = {"config.json",           "generation_config.json",  "tokenizer.json",
                                     "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
                                     "chat_template.jinja",   "chat_template.json"};
  wanted.insert(wanted.end(), {"modules.json", "1_Pooling/config.json", "sentence_bert_config.json",
                               "config_sentence_transformers.json"});
  const auto is_absent = [&](const std::string& path) { return std::ranges::find(paths, path) == paths.end(); };
  if (is_absent("tokenizer.json")) wanted.insert(wanted.end(), {"tokenizer.model", "vocab.json", "merges.txt"});
  std::erase_if(wanted, is_absent);
  return wanted;
}

}  // namespace

std::vector<GgufModel> gguf_models(const std::vector<std::string>& paths) {
  std::map<std::string, std::vector<std::string>> parts_by_stem;
  for (const std::string& path : paths) {
    if (!path.ends_with(extension) || path.size() == extension.size()) continue;
    const std::optional<io::SplitName> split = io::SplitName::parse(path, extension);
    const std::string stem = lower_case(split ? split->stem : path.substr(0, path.size() - extension.size()));
    const bool is_calibration = stem == "imatrix" || stem.ends_with(".imatrix") || stem.starts_with("imatrix_");
    if (stem.empty() || is_calibration || stem.find("mmproj") != std::string::npos) continue;
    parts_by_stem[stem].push_back(path);
  }
  if (parts_by_stem.size() > max_models) {
    fail(ErrorKind::limit, "The repository has more than {} GGUF models. Download one and give its path.", max_models);
  }

  std::vector<GgufModel> models;
  for (auto& [stem, parts] : parts_by_stem) {
    std::ranges::sort(parts);
    // Some repositories have a model both whole and split.
    const auto whole =
        std::ranges::find_if(parts, [](const auto& part) { return !io::SplitName::parse(part, extension); });
    models.push_back({.stem = stem, .parts = whole == parts.end() ? parts : std::vector{*whole}});
  }
  for (GgufModel& model : models) model.tag = short_tag(model, models);
  return models;
}

Selection select_files(const Name& name, const std::vector<std::string>& paths) {
  if (!name.tag.empty()) return select_gguf(name, gguf_models(paths));
  if (const std::optional<std::string> main = io::find_main_safetensors(paths)) {
    return {.text = text_files(paths), .weights = {*main}};
  }
  if (const std::vector<GgufModel> models = gguf_models(paths); !models.empty()) return select_gguf(name, models);
  return {
      .text = text_files(paths),
      .problem = formatted("{} has no model.safetensors, safetensors index or GGUF file, and Treadle reads no other "
                           "weights. Look for a copy of the model in one of those formats.",
                           name.repository)};
}

}  // namespace treadle::hub
