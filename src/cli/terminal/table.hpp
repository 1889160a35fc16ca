#pragma once

#include <string>
#include <vector>

namespace muster::cli {

using Row = std::vector<std::string>;

/// Aligned columns, one line a row, with cells made safe for a terminal.
std::string format_table(std::vector<Row> rows);

}  // namespace muster::cli
