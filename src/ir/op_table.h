#pragma once

// What a back end or a pass knows about single operations, it keeps in a constant array of rows,
// each of which has the address of an operation's record as its member `op`.

#include <array>
#include <cstddef>
#include <string_view>

#include "core/errors.h"
#include "ir/op_def.h"

namespace surefit {

/// Null if `op` has no row.
template <class Row, std::size_t kCount>
const Row* find_row(const std::array<Row, kCount>& table, const OpDef& op) {
  for (const Row& row : table) {
    if (row.op == &op) return &row;
  }
  return nullptr;
}

/// Throws if `op` has no row. `table_name` tells the reader of that error where to add one.
template <class Row, std::size_t kCount>
const Row& require_row(const std::array<Row, kCount>& table, const OpDef& op,
                       std::string_view table_name) {
  const Row* row = find_row(table, op);
  if (row == nullptr) fail<Error>("the operation {} has no row in {}", op.name, table_name);
  return *row;
}

}  // namespace surefit
