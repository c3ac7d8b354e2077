#pragma once

#include "treadle/io/hub.h"
#include "treadle/io/hub/local_model.h"

namespace treadle::hub {

/// Brings the files of a name, as of the hub's newest commit, into the cache.
LocalModel download_model(const HubOptions& options, const Name& name, HubFiles files);

}  // namespace treadle::hub
