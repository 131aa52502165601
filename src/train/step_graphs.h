#pragma once

// A step as a graph, traced once for each type of batch however many parts of the loop look at it.

#include <memory>

#include "data/batch_source.h"
#include "ir/graph.h"
#include "ir/notes.h"
#include "train/task.h"

namespace surefit {

/// The same task, whose `step` replays what it has traced before. It may be applied twice.
Task traced_once(Task task);
/// Makes such a task, and every copy of it, trace its step again.
void forget_traces(const Task& task);

/// The step of such a task, with the batch as its arguments. Null if it is eager or cannot be
/// traced.
std::shared_ptr<const Graph> step_graph(const Task& task, const BatchType& type);
/// What its losses and tapes noted in that graph.
std::shared_ptr<const Notes> step_notes(const Task& task, const BatchType& type);

/// Of the graphs that are kept, the one with the largest batch. Null if there is none. It never
/// traces.
std::shared_ptr<const Graph> largest_step_graph(const Task& task);

}  // namespace surefit
