#pragma once

#include <cstdint>
#include <span>

namespace surefit::cuda {

/// Work that can be put on a card's stream, or captured from it.
class Command {
 public:
  virtual ~Command() = default;
  /// The caller holds the card's lock. `may_overlap`: it comes straight after a generated kernel
  /// in a graph, and may be started before that one has ended.
  virtual void enqueue(std::span<void* const> addresses, bool may_overlap) const = 0;
  /// Whether it has `enqueue_aside`, which uses the card's side stream and needs `prepare_aside`.
  virtual bool can_run_aside() const { return false; }
  virtual void prepare_aside() {}
  virtual void enqueue_aside(std::span<void* const> /*addresses*/) const {}
  /// Whether other cards take part. All must then capture and replay the same graphs.
  virtual bool is_collective() const { return false; }
  /// About how many nodes it adds to a graph.
  virtual std::int64_t launches() const { return 1; }
  /// How many of those are generated code. If any is, so is the last.
  virtual std::int64_t generated_launches() const { return 0; }
  /// Whether a kernel that follows may be started before this has ended.
  virtual bool may_be_overlapped() const { return generated_launches() > 0; }
};

}  // namespace surefit::cuda
