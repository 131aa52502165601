#pragma once

// A step as a graph, traced once for each type of batch however many parts of the loop look at it.

#include <memory>

#include "data/batch_source.h"
#include "ir/graph.h"
#include "ir/notes.h"
#include "train/step_function.h"

namespace surefit {

/// Wraps a step function, so that it is traced only once for each type of batch, and later calls
/// replay that graph. Wrapping it again changes nothing.
StepFunction traced_once(StepFunction step_function);
/// Makes a wrapped step function, and every copy of it, trace its step again.
void forget_traces(const StepFunction& step_function);

/// The graph of a wrapped step function, whose arguments are the batch. Null if the step is eager
/// or cannot be traced.
std::shared_ptr<const Graph> step_graph(const StepFunction& step_function, const BatchType& type);
/// What its losses and tapes noted in that graph.
std::shared_ptr<const Notes> step_notes(const StepFunction& step_function, const BatchType& type);

/// Of the graphs that are kept, the one with the largest batch. Null if there is none. It never
/// traces.
std::shared_ptr<const Graph> largest_step_graph(const StepFunction& step_function);

}  // namespace surefit
