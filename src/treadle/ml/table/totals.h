#pragma once

#include "treadle/io/table.h"

namespace treadle::ml {

/// Takes out the rows that sum other rows up, and a row of units under the header, with a note. A row that only says
/// "Total" in the midst of the table stays, also with a note.
void leave_out_totals(Table& table);

}  // namespace treadle::ml
