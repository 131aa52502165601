#include "backend/cpu/chain.h"

#include <map>

#include "compiler/schedule/arena.h"

namespace surefit::cpu {
namespace {

class Chain final : public Routine {
 public:
  Chain(const std::vector<const Kernel*>& kernels, const std::vector<Slot>& slots)
      : pieces_(kernels[0]->pieces) {
    tasks_ = static_cast<int>(pieces_.count);
    for (const Kernel* kernel : kernels)
      cycles_ += routines_.emplace_back(make_routine(*kernel, slots))->cycles();
    place_locals(kernels, slots);
  }

  void run(int task, const Bindings& bindings) const override {
    thread_local Scratch scratch;
    thread_local std::vector<void*> addresses;
    addresses.assign(bindings.addresses.begin(), bindings.addresses.end());
    // Kernels count from the start of the whole buffer, which lies before the piece.
    const auto memory = reinterpret_cast<std::uintptr_t>(scratch.reserve<std::byte>(local_bytes_));
    const std::int64_t first = piece_of(pieces_.atoms, pieces_, task).begin;
    for (const auto& [slot, offset, atom_bytes] : locals_)
      addresses[slot] = reinterpret_cast<void*>(memory + offset - first * atom_bytes);
    Bindings own = bindings;
    own.addresses = addresses;
    for (std::size_t i = 0; i < routines_.size(); ++i) run_timed(*routines_[i], task, own, i);
  }

 private:
  struct Local {
    int slot;
    std::size_t offset;
    std::int64_t atom_bytes;
  };

  void place_locals(const std::vector<const Kernel*>& kernels, const std::vector<Slot>& slots) {
    // Buffers that are a multiple of 4 KiB apart would share the sets of a cache.
    constexpr std::int64_t kLine = 64, kStagger = 5 * kLine;
    std::vector<std::pair<int, std::size_t>> writes;
    std::map<int, std::size_t> last_reads;
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      for (const int slot : kernels[i]->writes()) writes.emplace_back(slot, i);
      for (const int slot : kernels[i]->reads()) last_reads[slot] = i;
    }
    Arena arena(kernels.size());
    for (const auto& [slot, first] : writes) {
      const auto last = last_reads.extract(slot);
      if (slots[slot].role != Slot::Role::Local || last.empty()) continue;
      const auto atom_bytes = static_cast<std::int64_t>(slots[slot].type.bytes()) / pieces_.atoms;
      const std::int64_t bytes =
          round_up(ceil_div(pieces_.atoms, pieces_.count) * atom_bytes, kLine) + kStagger;
      const std::size_t offset = arena.place(bytes, first, last.mapped());
      locals_.push_back({slot, offset, atom_bytes});
      local_bytes_ = std::max(local_bytes_, static_cast<std::int64_t>(offset) + bytes);
    }
  }

  Pieces pieces_;
  std::vector<std::unique_ptr<Routine>> routines_;
  std::vector<Local> locals_;
  std::int64_t local_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Routine> make_chain(const std::vector<const Kernel*>& kernels,
                                    const std::vector<Slot>& slots) {
  return std::make_unique<Chain>(kernels, slots);
}

}  // namespace surefit::cpu
