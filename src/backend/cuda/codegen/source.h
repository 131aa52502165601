#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/schedule/schedule.h"

namespace surefit::cuda {

/// The text of a file in kernels/, or of a header that kernels share, by its name. The build
/// generates it.
std::string_view embedded_text(std::string_view name);

/// The C++ type of `dtype` in a register, and in memory.
std::string_view value_type(DType dtype);
std::string_view memory_type(DType dtype);

std::string literal_text(const Literal& literal, DType dtype);

/// The source of one launch, as its kernels are written into it. Their code can use `block`, their
/// own block's number; `thread`; `shared`, an array of floats; and `failed`, for `check_index`.
class Source {
 public:
  explicit Source(const std::vector<Slot>& slots) : slots_(slots) {}

  /// A line that ends in "{" indents those after it, up to one that starts with "}".
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    add_line(fmt::format(format, std::forward<Args>(args)...));
  }

  /// Declares a constant under a new name that starts with `stem`, and returns the name.
  std::string constant(std::string_view type, std::string_view stem, const std::string& value);
  std::string new_name(std::string_view stem);

  /// The name of the pointer to a slot.
  std::string pointer(int slot);
  const TensorType& type_of(int slot) const { return slots_[slot].type; }
  const std::vector<int>& parameters() const { return parameters_; }

  /// Puts a file from kernels/ before the kernel.
  void include(const std::string& file) {
    if (std::find(includes_.begin(), includes_.end(), file) == includes_.end())
      includes_.push_back(file);
  }
  /// Gives the kernel a last parameter, the time step `step`.
  void add_step_parameter() { has_step_ = true; }
  /// Lets a thread have 255 registers, not 128, so that a multiprocessor holds one block.
  void need_all_registers() { resident_blocks_ = 1; }
  void need_shared_bytes(std::int64_t bytes) { shared_bytes_ = std::max(shared_bytes_, bytes); }

  /// Writes a kernel's code, by `write`, for the next `blocks` blocks of the launch. Parts that
  /// `write` adds run in those same blocks, one after another.
  template <class Write>
  void add_part(std::int64_t blocks, const Write& write) {
    open_part(blocks);
    write();
    line("}}");
  }
  std::int64_t blocks() const { return blocks_; }

  std::string text() const;

 private:
  void add_line(std::string_view text);
  void open_part(std::int64_t blocks);

  const std::vector<Slot>& slots_;
  std::vector<int> parameters_;
  std::vector<std::string> includes_;
  bool has_step_ = false;
  int resident_blocks_ = 2;
  std::string body_;
  std::size_t depth_ = 1;
  int names_ = 0;
  std::int64_t blocks_ = 0;
  std::int64_t shared_bytes_ = 16;
};

}  // namespace surefit::cuda
