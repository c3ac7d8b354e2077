// Columns that only tell rows apart. A model that used one would learn the order of the file.
#pragma once

#include "treadle/ml/table/inference.h"

namespace treadle::ml {

/// "id", "CustomerID", "order_no", "Unnamed: 0", ...
bool names_identifier(std::string_view name);

/// Text that differs in nearly every row; whole numbers that do so under such a name; or a count of the rows.
/// `distinct_texts` counts the values of a column of text.
bool is_identifier(const InferredColumn& column, int64_t distinct_texts);

}  // namespace treadle::ml
