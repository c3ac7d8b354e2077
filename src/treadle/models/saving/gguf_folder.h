#pragma once

#include "treadle/models/opened_model.h"
#include "treadle/models/saving/folder_writer.h"

namespace treadle {

/// With a configuration and text files that are made from the metadata of an opened GGUF file. Refuses a family for
/// which transformers needs more than that holds.
FolderWriter folder_writer_for_gguf(const OpenedModel& model);

}  // namespace treadle
