#include "compiler/deferral.h"

#include <algorithm>
#include <cstring>

#include "backend/cpu/native.h"
#include "backend/cpu/tile_program.h"

namespace surefit::cpu {
namespace {

template <class T>
T* slot_at(const Bindings& bindings, int slot) {
  return static_cast<T*>(bindings.addresses[slot]);
}

/// Takes a block of rows through all its steps while it is in the first-level cache. A row that has
/// had some of them already goes along, and gets its own elements back when its turn comes.
class CatchUp final : public Routine {
 public:
  CatchUp(const Kernel& kernel, const std::vector<Slot>& slots)
      : kernel_(kernel, slots),
        inner_(kernel_.attrs.inner),
        program_(kernel_.idle_step(), {}),
        block_rows_(lines_in_a_tile(inner_)) {
    for (const int table : kernel_.tables) {
      row_bytes_.push_back(inner_ * static_cast<std::int64_t>(size_of(slots[table].type.dtype)));
      all_row_bytes_ += row_bytes_.back();
    }
    cycles_ = program_.cycles_per_point() *
              static_cast<double>(kernel_.rows * inner_ * kMostDeferredSteps) / 2;
    tasks_ = tasks_for(cycles_, ceil_div(kernel_.rows, block_rows_));
  }

  void run(int task, const Bindings& bindings) const override {
    for_pieces(share_of(kernel_.rows, tasks_, task, block_rows_), block_rows_,
               [&](const Range& rows) { run_block(rows, bindings); });
  }

 private:
  /// A row that is ahead of others in its block, and the last step that it has had.
  struct Ahead {
    int step;
    std::int64_t row;
    auto operator<=>(const Ahead&) const = default;
  };

  std::int64_t id_of(std::int64_t row, const Bindings& bindings) const {
    return kernel_.ids < 0 ? row : slot_at<std::int32_t>(bindings, kernel_.ids)[row];
  }

  /// Calls `copy` with each output's row, and with its place in `saved`.
  template <class Copy>
  void for_outputs(std::int64_t row, std::byte* saved, const Bindings& bindings,
                   const Copy& copy) const {
    for (std::size_t i = 0; i < row_bytes_.size(); saved += row_bytes_[i++]) {
      copy(slot_at<std::byte>(bindings, kernel_.outputs[i]) + row * row_bytes_[i], saved,
           row_bytes_[i]);
    }
  }

  void gather(const Range& rows, const Bindings& bindings) const {
    for (std::size_t i = 0; i < row_bytes_.size(); ++i) {
      const std::int64_t bytes = row_bytes_[i];
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        std::memcpy(slot_at<std::byte>(bindings, kernel_.outputs[i]) + row * bytes,
                    slot_at<std::byte>(bindings, kernel_.tables[i]) + id_of(row, bindings) * bytes,
                    bytes);
      }
    }
  }

  void run_block(const Range& rows, const Bindings& bindings) const {
    thread_local std::vector<Ahead> ahead;
    thread_local Scratch scratch;
    if (kernel_.ids >= 0) gather(rows, bindings);
    const auto* last_of_row = slot_at<std::uint8_t>(bindings, kernel_.last_of_row);
    const int last = *slot_at<std::uint8_t>(bindings, kernel_.last_step);
    int least = last;
    for (std::int64_t row = rows.begin; row < rows.end && least > 0; ++row)
      least = std::min<int>(least, last_of_row[id_of(row, bindings)]);
    ahead.clear();
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      const int step = last_of_row[id_of(row, bindings)];
      if (step > least) ahead.push_back({step, row});
    }
    std::ranges::sort(ahead);

    auto* saved = scratch.reserve<std::byte>(std::ssize(ahead) * all_row_bytes_);
    for (std::int64_t i = 0; i < std::ssize(ahead); ++i) {
      for_outputs(ahead[i].row, saved + i * all_row_bytes_, bindings,
                  [](void* own, void* copy, std::int64_t bytes) { std::memcpy(copy, own, bytes); });
    }
    auto next = ahead.begin();
    for (int step = least + 1; step <= last; ++step) {
      program_.run({step, {0, 1}, {rows.begin * inner_, rows.end * inner_}}, bindings);
      for (; next != ahead.end() && next->step == step; ++next, saved += all_row_bytes_) {
        for_outputs(next->row, saved, bindings, [](void* own, void* copy, std::int64_t bytes) {
          std::memcpy(own, copy, bytes);
        });
      }
    }
  }

  CatchUpKernel kernel_;
  std::int64_t inner_;
  TileProgram program_;
  std::int64_t block_rows_;
  std::vector<std::int64_t> row_bytes_;  // By table.
  std::int64_t all_row_bytes_ = 0;
};

class PutRows final : public Routine {
 public:
  PutRows(const Kernel& kernel, const std::vector<Slot>& slots)
      : parts_(rows_to_put(kernel, slots)) {
    for (const RowsToPut& part : parts_) {
      row_bytes_.push_back(part.inner *
                           static_cast<std::int64_t>(size_of(slots[part.table].type.dtype)));
      cycles_ += static_cast<double>(part.count * (part.inner + 40));
    }
    tasks_ = tasks_for(cycles_, parts_[0].count);
  }

  void run(int task, const Bindings& bindings) const override {
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      const RowsToPut& part = parts_[i];
      const std::int64_t bytes = row_bytes_[i];
      const Range rows = share_of(part.count, tasks_, task);
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        const std::int64_t id = slot_at<std::int32_t>(bindings, part.ids)[row];
        if (id < 0) continue;
        std::memcpy(slot_at<std::byte>(bindings, part.table) + id * bytes,
                    slot_at<std::byte>(bindings, part.rows) + row * bytes, bytes);
      }
    }
  }

 private:
  std::vector<RowsToPut> parts_;
  std::vector<std::int64_t> row_bytes_;  // By part.
};

}  // namespace

std::unique_ptr<Routine> make_catch_up(const Kernel& kernel, const std::vector<Slot>& slots) {
  return std::make_unique<CatchUp>(kernel, slots);
}

std::unique_ptr<Routine> make_put_rows(const Kernel& kernel, const std::vector<Slot>& slots) {
  return std::make_unique<PutRows>(kernel, slots);
}

}  // namespace surefit::cpu
