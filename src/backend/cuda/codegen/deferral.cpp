// The kernels of deferred updates. See compiler/deferral.h.

#include "compiler/deferral.h"

#include <fmt/ranges.h>

#include <utility>

#include "backend/cuda/codegen/patch.h"
#include "backend/cuda/codegen/writers.h"

namespace surefit::cuda {
namespace {

using Code = Instruction::Code;

/// Declares `item`, the number of this thread, and says whether all such numbers fit an int.
bool declare_item(Source& source, std::int64_t items, int run) {
  const bool is_narrow = std::in_range<std::int32_t>(round_up(items, kBlockThreads) * run);
  source.line("const auto item = {} * {} + thread;", is_narrow ? "block" : "op::Wide(block)",
              kBlockThreads);
  return is_narrow;
}

/// A thread holds a few neighbouring elements of one row of each table, through all their steps.
class CatchUpWriter {
 public:
  CatchUpWriter(Source& source, const Kernel& kernel)
      : source_(source),
        kernel_(kernel, source.slots()),
        step_(kernel_.idle_step()),
        run_(kernel_.attrs.inner % 4 == 0 && kernel_.rows * kernel_.attrs.inner >= kManyPoints
                 ? 4
                 : 1) {}

  void write() {
    const std::int64_t inner = kernel_.attrs.inner;
    const std::int64_t items = kernel_.rows * inner / run_;
    source_.include("quick_math.cuh");
    source_.add_part(ceil_div(items, kBlockThreads), [&] {
      const bool is_narrow = declare_item(source_, items, run_);
      source_.line("if (item < {}) {{", source_.number(items));
      source_.line("const auto row = {};", source_.quotient("item", inner / run_, is_narrow));
      source_.line("const op::Wide id = {};",
                   kernel_.ids < 0 ? "row" : source_.pointer(kernel_.ids) + "[row]");
      source_.line("const op::Wide to = op::Wide(item) * {};", run_);
      source_.line("const op::Wide from = to + (id - row) * {};", source_.number(inner));
      source_.line("const int first = {}[id] + 1;", source_.pointer(kernel_.last_of_row));
      source_.line("const int last = *{};", source_.pointer(kernel_.last_step));
      for (std::size_t i = 0; i < kernel_.tables.size(); ++i)
        source_.line("{} held{}[{}];", value_type(dtype_of(i)), i, run_);
      source_.line("bool doubt = false;");
      write_steps(true);
      source_.line("if (doubt) {{");
      write_steps(false);
      source_.line("}}");
      write_stores();
      source_.line("}}");
    });
  }

 private:
  DType dtype_of(std::size_t table) const { return source_.type_of(kernel_.tables[table]).dtype; }
  /// One instruction moves at most 16 bytes.
  int pack_of(std::size_t table) const { return size_of(dtype_of(table)) == 8 ? 1 : run_; }

  void write_loads() {
    for (std::size_t i = 0; i < kernel_.tables.size(); ++i) {
      for (int start = 0; start < run_; start += pack_of(i)) {
        const std::string pack =
            source_.constant("auto", "pack",
                             fmt::format("load<{}>({} + from + {})", pack_of(i),
                                         source_.pointer(kernel_.tables[i]), start));
        for (int j = 0; j < pack_of(i); ++j)
          source_.line("held{}[{}] = {}.at[{}];", i, start + j, pack, j);
      }
    }
  }

  void write_stores() {
    for (std::size_t i = 0; i < kernel_.tables.size(); ++i) {
      for (int start = 0; start < run_; start += pack_of(i)) {
        std::vector<std::string> values;
        for (int j = start; j < start + pack_of(i); ++j)
          values.push_back(
              fmt::format("static_cast<{}>(held{}[{}])", memory_type(dtype_of(i)), i, j));
        source_.line("store<{}>({} + to + {}, {{{{{}}}}});", pack_of(i),
                     source_.pointer(kernel_.outputs[i]), start, fmt::join(values, ", "));
      }
    }
  }

  /// The quick form may set `doubt`. The thread then starts again with the usual one.
  void write_steps(bool is_quick) {
    write_loads();
    source_.line("#pragma unroll 1");
    source_.line("for (int step = first; step <= last; ++step) {{");
    Patch patch(source_, step_);
    patch.set_coords(kBatch, {.names = {"step"}});
    // No code names a column, since every load that depends on it is defined here.
    patch.set_coords(kColumn, {.names = std::vector<std::string>(run_)});
    for (int id = kAxisCount; id < step_.size(); ++id) {
      for (const Point& point : patch.points(step_[id].axes))
        write_value(patch, id, point, is_quick);
    }
    for (std::size_t i = 0; i < step_.stores.size(); ++i) {
      for (const Point& point : patch.points(axis_bit(kColumn)))
        source_.line("held{}[{}] = {};", i, point[kColumn],
                     patch.value(step_.stores[i].value, point));
    }
    source_.line("}}");
  }

  void write_value(Patch& patch, int id, const Point& point, bool is_quick) {
    const Instruction& each = step_[id];
    const auto table = std::ranges::find(kernel_.outputs, each.buffer);
    std::string text;
    if (each.code == Code::Load && table != kernel_.outputs.end()) {
      text = fmt::format("held{}[{}]", table - kernel_.outputs.begin(), point[kColumn]);
    } else if (is_quick && each.code == Code::Scalar && each.dtype == DType::Float32 &&
               (each.op == ScalarOp::Sqrt || each.op == ScalarOp::Divide)) {
      text = fmt::format("quick_{}(", to_string(each.op));
      for (const int operand : each.operands) text += patch.value(operand, point) + ", ";
      text += "doubt)";
    } else {
      patch.value(id, point);
      return;
    }
    patch.define(id, point, source_.constant(value_type(each.dtype), "v", text));
  }

  Source& source_;
  CatchUpKernel kernel_;
  Program step_;
  int run_;
};

}  // namespace

void write_catch_up(Source& source, const Kernel& kernel, const CudaTarget& /*target*/,
                    bool /*tf32*/) {
  CatchUpWriter(source, kernel).write();
}

void write_put_rows(Source& source, const Kernel& kernel, const CudaTarget& /*target*/,
                    bool /*tf32*/) {
  const std::vector<RowsToPut> parts = rows_to_put(kernel, source.slots());
  std::int64_t items = 0;
  for (const RowsToPut& part : parts) items = std::max(items, part.count * part.inner);
  source.add_part(ceil_div(items, kBlockThreads), [&] {
    const bool is_narrow = declare_item(source, items, 1);
    // Every load starts before the first store, which it could not otherwise pass.
    std::vector<std::string> stores;
    for (const RowsToPut& part : parts) {
      const std::string inside =
          source.constant("bool", "inside", "item < " + source.number(part.count * part.inner));
      const std::string row =
          source.constant("long long", "row", source.quotient("item", part.inner, is_narrow));
      const std::string id = source.constant(
          "int", "id", fmt::format("{} ? {}[{}] : -1", inside, source.pointer(part.ids), row));
      const std::string value = source.constant(
          "auto", "v", fmt::format("{}[{} ? item : 0]", source.pointer(part.rows), inside));
      stores.push_back(fmt::format("if ({0} >= 0) {1}[({0} - {2}) * {3} + item] = {4};", id,
                                   source.pointer(part.table), row, source.number(part.inner),
                                   value));
    }
    for (const std::string& store : stores) source.line("{}", store);
  });
}

}  // namespace surefit::cuda
