// A fit in words and tables, which the terminal and the HTML report both show.
#pragma once

#include <string>
#include <vector>

#include "treadle/ml/table/fit.h"

namespace treadle::ml {

/// The first row holds the headings.
using TextRows = std::vector<std::vector<std::string>>;

/// "boosting classifies churned, since it is true or false."
std::string describe_task(const TableFit& fit);
/// The held-out score beside the baseline's.
std::string describe_score(const TableFit& fit);
/// Four significant digits, with no exponent for sums of money.
std::string rounded(double value);

TextRows column_rows(const TableFit& fit);
/// The confusion matrix, or with many classes each one's recall and commonest mistake; or the residuals; or nothing.
TextRows error_rows(const TableFit& fit);
std::string error_heading(const TableFit& fit);
inline constexpr size_t most_classes_in_a_matrix = 12;

/// Input names with their importance, the largest first.
std::vector<std::pair<std::string, double>> ranked_importances(const TableFit& fit);

Json summary_json(const TableFit& fit);
/// A page that needs nothing else.
std::string html_report(const TableFit& fit);

}  // namespace treadle::ml
