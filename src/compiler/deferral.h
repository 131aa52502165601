#pragma once

// Deferred updates. An optimizer such as Adam moves every row of an embedding in every step, even
// where the gradient is zero. Such an idle step needs only the row itself and a few scalars, so a
// plan can note the scalars and put the step off. A row catches up in registers when it is next
// read, by the same operations in the same order, and so gets the same bits.
//
// The closing stages of a schedule bring all rows up to date and forget the history. They run
// before the plan returns, so nothing else ever sees a row that lags.

#include <cstdint>
#include <vector>

#include "compiler/schedule/schedule.h"
#include "ir/subgraph.h"

namespace surefit {

/// The most steps between two closings. Their arithmetic then takes far longer than the closing's
/// one pass over memory.
constexpr std::int64_t kMostDeferredSteps = 32;

struct CatchUpAttrs {
  /// On single numbers. It takes an element of each table and then the step's scalars, and gives
  /// the new elements.
  Subgraph idle_step;
  std::int64_t size, inner;  ///< The rows of each table, and the elements in a row.

  void list(AttrWriter& write) const {
    write("size", Ints{size, inner});
    idle_step.write_to(write, "idle_step");
  }
};

/// Steps are numbered from 1 after each closing. It takes the tables; a history of each scalar, by
/// step; the last step that each row has had, as uint8 [size]; and the last step so far, as a
/// uint8. It changes the tables in place, by the idle steps that each row has missed.
extern const OpDef kCatchUp;
/// Takes int32 ids too, and gives those rows of each table as they would be after kCatchUp.
extern const OpDef kCaughtUpRows;

/// Takes n tables, then rows for each, and then the int32 ids of those rows for each. It stores the
/// rows in place, but for those with a negative id. The others' ids must differ. It is one kernel
/// for all n, so that a run that fails between two stages leaves them in agreement.
extern const OpDef kPutRows;

/// The slots and sizes of a kernel of kCatchUp or kCaughtUpRows.
struct CatchUpKernel {
  CatchUpKernel(const Kernel& kernel, const std::vector<Slot>& slots);

  /// The idle step whose number is the batch axis, in place on `outputs`. Its columns are all their
  /// elements, and store i is that of output i.
  Program idle_step() const;

  CatchUpAttrs attrs;
  std::vector<int> tables, histories, outputs;
  int last_of_row, last_step;
  int ids = -1;       ///< -1 if `outputs` are the tables.
  std::int64_t rows;  ///< Of each output.
};

/// One table's share of a kernel of kPutRows.
struct RowsToPut {
  int table, rows, ids;
  std::int64_t count, inner;
};
std::vector<RowsToPut> rows_to_put(const Kernel& kernel, const std::vector<Slot>& slots);

/// Makes the stages of `closing` the closing stages of `schedule`. Its kernels use only variables,
/// which `graph` has too.
void append_closing(const Graph& graph, Schedule& schedule, const Graph& closing_graph,
                    Schedule closing);

}  // namespace surefit
