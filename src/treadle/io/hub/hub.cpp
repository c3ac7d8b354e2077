#include "treadle/io/hub.h"

#include <algorithm>
#include <map>
#include <utility>

#include "treadle/base/file_lock.h"
#include "treadle/base/format.h"
#include "treadle/io/file_names.h"
#include "treadle/io/hub/download.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;
using hub::LocalModel;
using hub::Name;
using hub::RepositoryCache;
using hub::Snapshot;

/// Runs `action`, and turns a failure of std::filesystem into an Error.
template <class Action>
auto in_cache(const Action& action) {
  try {
    return action();
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::io, "Cannot use {}: {}. Put that right, or set HF_HOME to another folder.", error.path1().string(),
         error.code().message());
  }
}

std::optional<LocalModel> find_complete(const RepositoryCache& cache, const Name& name, HubFiles files) {
  for (Snapshot& snapshot : cache.snapshots()) {
    LocalModel model(name, std::move(snapshot));
    if (model.is_complete(files)) return model;
  }
  return std::nullopt;
}

/// Nothing where none of the model's files was begun.
std::optional<CachedModel> summarize(const RepositoryCache& cache, const Name& name, const LocalModel& model) {
  std::optional<uint64_t> bytes;
  for (const std::string& path : model.owned_files()) {
    if (const auto stored = cache.stored_bytes(model.snapshot(), path)) bytes = bytes.value_or(0) + *stored;
  }
  if (!bytes) return std::nullopt;
  return CachedModel{.name = Name{name.repository, model.selection().tag}.text(),
                     .path = model.path(),
                     .commit = model.snapshot().commit,
                     .bytes = *bytes,
                     .complete = model.is_complete(HubFiles::all)};
}

/// For each name, the commit that `resolve` takes, or else the one that was begun.
std::map<std::string, CachedModel> models_of(const RepositoryCache& cache, const std::string& repository) {
  std::map<std::string, CachedModel> models;
  for (const Snapshot& snapshot : cache.snapshots()) {
    std::vector<Name> names = {{.repository = repository}};
    for (const hub::GgufModel& model : hub::gguf_models(snapshot.paths)) {
      const auto is_begun = [&](const std::string& part) { return cache.stored_bytes(snapshot, part).has_value(); };
      if (std::ranges::any_of(model.parts, is_begun)) names.push_back({repository, model.tag});
    }
    for (const Name& name : names) {
      const std::optional<CachedModel> model = summarize(cache, name, LocalModel(name, snapshot));
      if (!model) continue;
      CachedModel& kept = models.try_emplace(model->name, *model).first->second;
      if (!kept.complete && model->complete) kept = *model;
    }
  }
  return models;
}

void note_chosen_gguf(const Reporter& reporter, const Name& name, const LocalModel& model) {
  if (!name.tag.empty() || !model.selection().is_gguf) return;
  reporter.note(formatted("Using {}:{}, since the repository's weights are GGUF files.", name.repository,
                          io::printable(model.selection().tag)));
}

}  // namespace

Hub::Hub(HubOptions options) : options_(std::move(options)) {
  if (options_.cache.empty()) fail(ErrorKind::invalid_argument, "HubOptions::cache must name a folder.");
}

fs::path Hub::resolve(std::string_view name, HubFiles files) const {
  return in_cache([&] {
    const Name parsed = Name::parse(name);
    const RepositoryCache cache(options_.cache, parsed.repository);
    std::optional<LocalModel> model = find_complete(cache, parsed, files);
    if (!model) {
      model = hub::download_model(options_, parsed, files);
    } else if (const std::string& commit = model->snapshot().commit; commit != cache.main_commit()) {
      options_.reporter.note(
          formatted("Using {0} as cached at commit {1}, which may not be the newest. `treadle pull {0}` updates it.",
                    parsed.text(), commit.substr(0, 7)));
    }
    note_chosen_gguf(options_.reporter, parsed, *model);
    return model->path();
  });
}

CachedModel Hub::pull(std::string_view name) const {
  return in_cache([&] {
    const Name parsed = Name::parse(name);
    const LocalModel model = hub::download_model(options_, parsed, HubFiles::all);
    note_chosen_gguf(options_.reporter, parsed, model);
    const std::optional<CachedModel> summary = summarize({options_.cache, parsed.repository}, parsed, model);
    if (!summary) fail(ErrorKind::not_found, "{} was removed as soon as it arrived. Pull it again.", parsed.text());
    return *summary;
  });
}

std::vector<CachedModel> Hub::list() const {
  return in_cache([&] {
    std::vector<CachedModel> models;
    for (const std::string& repository : RepositoryCache::repositories(options_.cache)) {
      for (const auto& [name, model] : models_of({options_.cache, repository}, repository)) models.push_back(model);
    }
    std::ranges::sort(models, {}, &CachedModel::name);
    return models;
  });
}

uint64_t Hub::remove(std::string_view name) const {
  return in_cache([&] {
    const Name parsed = Name::parse(name);
    const RepositoryCache cache(options_.cache, parsed.repository);
    const auto holds_it = [&](const Snapshot& snapshot) {
      return summarize(cache, parsed, LocalModel(parsed, snapshot)).has_value();
    };
    if (std::ranges::none_of(cache.snapshots(), holds_it)) {
      std::vector<std::string> others;
      for (const auto& [other, model] : models_of(cache, parsed.repository)) others.push_back(other);
      fail(ErrorKind::not_found, "{} is not in the cache at {}. {}", io::printable(name), options_.cache.string(),
           others.empty() ? "`treadle list` shows what is." : formatted("It has {}.", io::printable_list(others)));
    }

    const FileLock lock(cache.repository_lock_file(), FileLock::Mode::exclusive,
                        [&] { options_.reporter.note(formatted("Waiting for a download of {}.", parsed.repository)); });
    uint64_t freed = 0;
    for (const Snapshot& snapshot : cache.snapshots()) {
      freed += cache.remove_files(snapshot, LocalModel(parsed, snapshot).owned_files());
    }
    cache.remove_if_empty();
    return freed;
  });
}

}  // namespace treadle
