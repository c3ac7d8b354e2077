#pragma once

#include "treadle/ml/table/column.h"

namespace treadle::ml {

/// Takes out the rows that sum other rows up, and a row of units under the header, with a note. A row that only says
/// "Total" in the midst of the table stays, also with a note. A category of a `known` column is never such a label.
void leave_out_totals(Table& table, const std::vector<Column>& known = {});

}  // namespace treadle::ml
