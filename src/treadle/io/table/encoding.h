#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace treadle::io {

/// A table's bytes as UTF-8. Without `encoding` they are UTF-8, UTF-16, UTF-32 or else Windows-1252, which is noted.
std::string decode_table_text(std::string bytes, std::string encoding, std::string_view source,
                              std::vector<std::string>& notes);

/// Joins letters with their accents (NFC), which macOS keeps apart.
std::string composed(std::string text);

}  // namespace treadle::io
