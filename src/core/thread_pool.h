#pragma once

namespace surefit {

/// The threads that parallel work uses: SUREFIT_THREADS, or else as many as the process's
/// affinity and its cgroup's quota allow.
int thread_count();

/// The untyped form of `parallel_for`.
void run_tasks(int tasks, int threads, void (*function)(const void* context, int task),
               const void* context);

/// Calls `body(task)` for every task in [0, tasks), on up to `threads` threads, the caller among
/// them. Thread t starts with tasks t, t + threads, ..., which keeps data in its cache from call
/// to call, and then takes what others have not begun. If the pool is busy, the caller does them
/// all. The first exception is rethrown when every task has ended.
template <class Body>
void parallel_for(int tasks, int threads, const Body& body) {
  run_tasks(
      tasks, threads,
      [](const void* context, int task) { (*static_cast<const Body*>(context))(task); }, &body);
}

}  // namespace surefit
