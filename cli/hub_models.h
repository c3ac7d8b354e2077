// What `pull`, `list` and `rm` share.
#pragma once

#include "console.h"
#include "treadle/io/hub.h"

namespace treadle::cli {

inline Hub open_hub() { return Hub(HubOptions::from_environment(console_reporter())); }

inline Json cached_model_json(const CachedModel& model) {
  return Json::Object{{"name", model.name},
                      {"path", model.path.string()},
                      {"commit", model.commit},
                      {"bytes", model.bytes},
                      {"complete", model.complete}};
}

}  // namespace treadle::cli
