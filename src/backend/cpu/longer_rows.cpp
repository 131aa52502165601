#include "backend/cpu/longer_rows.h"

#include <algorithm>
#include <numeric>

#include "backend/cpu/vector_ops.h"

namespace surefit::cpu {
namespace {

using std::int64_t;

template <class Loop, class Visit>
void for_each_index(Loop& kernel, const Visit& visit) {
  for (auto& instruction : kernel.body.instructions) visit(instruction.index);
  for (auto& store : kernel.body.stores) visit(store.index);
}

/// The most rows that can be joined, so that no term changes other than evenly within them.
int64_t rows_to_join(const Kernel& kernel) {
  int64_t rows = kernel.extents[kRow] / std::max<int64_t>(kernel.pieces.atoms, 1);
  for_each_index(kernel, [&](const Index& index) {
    const auto has = [&](auto is_it) { return std::ranges::any_of(index.terms, is_it); };
    // What differs only from row to row would come to differ at every point.
    const bool has_column = has([](const Term& term) { return term.source == kColumn; });
    for (const Term& term : index.terms) {
      if (term.source == kColumn && term.extent % (term.divisor * term.count) != 0) rows = 1;
      if (term.source != kRow) continue;
      rows = std::gcd(rows, term.divisor > 1 ? term.divisor : has_column ? term.count : 1);
    }
  });
  constexpr int64_t kLongestRow = 1024;
  int64_t most = std::min(rows, kLongestRow / kernel.extents[kColumn]);
  while (rows % most != 0) --most;
  return most;
}

}  // namespace

std::optional<Kernel> with_longer_rows(const Kernel& kernel) {
  constexpr int64_t kLeastRows = 256;
  const int64_t rows = kernel.extents[kRow], columns = kernel.extents[kColumn];
  if (kernel.reduces || columns >= kPadding / 2 || rows < kLeastRows) return std::nullopt;
  const int64_t joined = rows_to_join(kernel);
  if (joined * columns < kPadding) return std::nullopt;

  Kernel wider = kernel;
  const int64_t height = wider.extents[kRow] = rows / joined;
  const int64_t width = wider.extents[kColumn] = columns * joined;
  for_each_index(wider, [&](Index& index) {
    Index changed{index.offset};
    for (const Term& term : index.terms) {
      if (term.source == kColumn) {
        changed.add({0, {{kColumn, width, term.divisor, term.count, term.stride}}}, 1);
      } else if (term.source != kRow) {
        changed.add({0, {term}}, 1);
      } else if (term.divisor > 1) {
        changed.add({0, {{kRow, height, term.divisor / joined, term.count, term.stride}}}, 1);
      } else {
        changed.add({0, {{kColumn, width, columns, joined, term.stride}}}, 1);
        changed.add({0, {{kRow, height, 1, term.count / joined, term.stride * joined}}}, 1);
      }
    }
    index = std::move(changed);
  });
  // Each value's axes follow from its new index.
  Program body;
  for (int id = kAxisCount; id < wider.body.size(); ++id) {
    Instruction& instruction = wider.body.instructions[id];
    instruction.axes = 0;
    body.add(std::move(instruction));
  }
  wider.body.instructions = std::move(body.instructions);
  return wider;
}

}  // namespace surefit::cpu
