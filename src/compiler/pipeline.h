#pragma once

#include <string>

#include "compiler/schedule/schedule.h"
#include "compiler/target.h"
#include "ir/graph.h"
#include "surefit/compile.h"

namespace surefit {

/// Throws if `options` switches off a pass that does not exist.
void check_passes(const CompileOptions& options);

/// Runs every pass that is on. Afterwards `graph` is the one that the schedule refers to.
/// With `listing`, appends the graph after each pass to it, and then the schedule. A schedule that
/// `repeats`, by running many times in a row, may have closing stages, and variables of its own.
Schedule run_passes(Graph& graph, const Target& target, const CompileOptions& options,
                    std::string* listing = nullptr, bool repeats = false);

}  // namespace surefit
