#pragma once

// Some operations are written as many small ones, whose number may depend on a size. Other runtimes
// have them whole, so a trace that is made for export keeps them so.

#include <cstdint>

#include "ops/windows.h"

namespace surefit {

struct WholeAttrs {
  enum class Operation : std::uint8_t {
    AveragePool,
    CumulativeSum,
    ArgSort,             ///< Rising and stable.
    BilinearResize,      ///< Of [batch, height, width, channels], between the pixels' centres.
    LayerNormalization,  ///< Over the axes from `axis` on. It also takes the scale and the offset.
  };

  Operation operation;
  TensorType result;
  int axis = 0;
  double epsilon = 0;
  Sliding sliding{};

  void list(AttrWriter& write) const;
};

/// It has WholeAttrs, and can be neither computed nor differentiated.
extern const OpDef kWhole;

/// Whether an operation on `x` is to be recorded as kWhole.
bool stays_whole(const Tensor& x);

/// While it lives, this thread's traces are made for export.
class ExportScope {
 public:
  ExportScope();
  ~ExportScope();
  ExportScope(const ExportScope&) = delete;
  ExportScope& operator=(const ExportScope&) = delete;

 private:
  bool outer_;
};

}  // namespace surefit
