#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>

#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "backend/cuda/codegen/program.h"
#include "compiler/schedule/schedule.h"

namespace surefit::cuda {

/// The C++ type of `dtype` in a register, and in memory.
std::string_view value_type(DType dtype);
std::string_view memory_type(DType dtype);

std::string literal_text(const Literal& literal, DType dtype);

/// The source of one launch, as its kernels are written into it. Their code can use `block`, their
/// own block's number; `thread`; `shared`, an array of floats; and `failed`, for `check_index`.
///
/// Generic source takes its sizes as arguments of the launch, so that its text is the same for a
/// range of them. It must add floats in the same order as specialized source does.
class Source {
 public:
  explicit Source(const std::vector<Slot>& slots, bool is_generic = false)
      : slots_(slots), is_generic_(is_generic) {}

  bool is_generic() const { return is_generic_; }

  /// A line that ends in "{" indents those after it, up to one that starts with "}".
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    add_line(fmt::format(format, std::forward<Args>(args)...));
  }

  /// Declares a constant under a new name that starts with `stem`, and returns the name.
  std::string constant(std::string_view type, std::string_view stem, const std::string& value);
  std::string new_name(std::string_view stem);

  // These give the text of a value, which generic source takes as an argument. Equal values of one
  // `role` share an argument. Without a role each gets its own, so that the text does not depend
  // on which sizes happen to be equal.

  static constexpr int kNoRole = -1;
  std::string number(std::int64_t value, int role = kNoRole);
  /// Numbers with commas between them.
  std::string list(const std::vector<std::int64_t>& values);
  std::string literal(const Literal& literal, DType dtype, int role = kNoRole);
  /// `x` is an unsigned expression, which is below 2^31 if it `is_narrow`.
  std::string quotient(const std::string& x, std::int64_t divisor, bool is_narrow,
                       int role = kNoRole);
  std::string remainder(const std::string& x, std::int64_t divisor, bool is_narrow,
                        int role = kNoRole);
  /// The arguments that follow the pointers.
  const std::vector<std::int64_t>& numbers() const { return numbers_; }

  /// The name of the pointer to a slot.
  std::string pointer(int slot);
  const TensorType& type_of(int slot) const { return slots_[slot].type; }
  const std::vector<Slot>& slots() const { return slots_; }
  const std::vector<int>& parameters() const { return parameters_; }

  /// Puts a file from kernels/ before the kernel.
  void include(const std::string& file) {
    if (std::find(includes_.begin(), includes_.end(), file) == includes_.end())
      includes_.push_back(file);
  }
  /// Gives the kernel a last parameter, the time step `step`.
  void add_step_parameter() { last_parameter_ = ", long long step"; }
  /// Or `workspace`, for a cooperative launch.
  void add_workspace_parameter() { last_parameter_ = ", unsigned* workspace"; }
  /// Lets a thread have 255 registers, not 128, so that a multiprocessor holds one block.
  void need_all_registers() { resident_blocks_ = 1; }
  /// Up to `CudaTarget::most_shared_bytes`.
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

  KernelCode code() const;

 private:
  bool takes_numbers() const;
  std::string argument(std::string_view type, std::int64_t bits, int role);
  void add_line(std::string_view text);
  void open_part(std::int64_t blocks);

  const std::vector<Slot>& slots_;
  bool is_generic_;
  std::vector<int> parameters_;
  std::vector<std::int64_t> numbers_;
  std::string number_declarations_;
  std::map<std::tuple<int, std::string_view, std::int64_t>, std::string> by_role_;
  std::vector<std::string> includes_;
  std::string_view last_parameter_;
  int resident_blocks_ = 2;
  std::string body_;
  std::size_t depth_ = 1;
  int names_ = 0;
  std::int64_t blocks_ = 0;
  std::int64_t shared_bytes_ = 16;
};

}  // namespace surefit::cuda
