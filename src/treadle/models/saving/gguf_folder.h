#pragma once

#include "treadle/models/opened_model.h"
#include "treadle/models/saving/folder_writer.h"
#include "treadle/models/stored_model.h"

namespace treadle {

/// With a configuration and text files that are made from the metadata of a model in GGUF's layout.
FolderWriter folder_writer_for_gguf(const StoredModel& stored, const OpenedModel& model);

}  // namespace treadle
