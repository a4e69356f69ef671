// Tokenizing rows, some at a time.
#pragma once

#include <span>
#include <vector>

#include "model_files.hpp"
#include "rows.hpp"

namespace graft::cli {

/// Enough rows to keep many threads busy, and few enough to take little memory. None at the end of the file.
std::vector<NumberedRow> next_rows(RowReader& reader);

/// An example for each row. Whatever the number of threads, an error is that of the first bad row.
std::vector<Example> tokenize_rows(std::span<const NumberedRow> rows, ModelFiles& model, Index threads);

/// A system message needs a chat template.
void require_system_role(const TextFormat& format);

}  // namespace graft::cli
