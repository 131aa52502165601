#pragma once

// A step as a graph, traced once for each type of batch however many parts of the loop look at it.

#include <memory>

#include "data/batch_source.h"
#include "ir/graph.h"
#include "ir/notes.h"
#include "train/step_function.h"

namespace surefit {

/// The same step function, whose `step` replays what it has traced before. It may be applied twice.
StepFunction traced_once(StepFunction step_function);
/// Makes such a step function, and every copy of it, trace its step again.
void forget_traces(const StepFunction& step_function);

/// The step of such a step function, with the batch as its arguments. Null if it is eager or cannot
/// be traced.
std::shared_ptr<const Graph> step_graph(const StepFunction& step_function, const BatchType& type);
/// What its losses and tapes noted in that graph.
std::shared_ptr<const Notes> step_notes(const StepFunction& step_function, const BatchType& type);

/// Of the graphs that are kept, the one with the largest batch. Null if there is none. It never
/// traces.
std::shared_ptr<const Graph> largest_step_graph(const StepFunction& step_function);

}  // namespace surefit
