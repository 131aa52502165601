#pragma once

// Where in a model an operation was called. Nodes and kernels remember it, so that a finding or a
// profile can name a layer.

#include <compare>
#include <string>
#include <string_view>

namespace surefit {

struct Site {
  enum class Part { Layer, Loss, Optimizer, Metric };

  Part part;
  std::string name;       ///< Within another layer, but not within a model, such as "block/dense".
  std::string kind;       ///< The class, such as "Dense".
  bool gradient = false;  ///< Whether this is the way back through it.

  auto operator<=>(const Site&) const = default;
};

/// Equal sites have one address, and live for good. Null is outside all of them.
const Site* current_site();
const Site* gradient_site(const Site* site);

/// Such as `Dense "head"` or `the gradient of the loss "mse"`. "the step" for null.
std::string to_string(const Site* site);

/// Sets this thread's site while it lives.
class SiteScope {
 public:
  /// Within a site of another part, that one stays.
  SiteScope(Site::Part part, std::string_view name, std::string_view kind = {});
  explicit SiteScope(const Site* site);
  ~SiteScope();
  SiteScope(const SiteScope&) = delete;
  SiteScope& operator=(const SiteScope&) = delete;

 private:
  const Site* outer_;
};

}  // namespace surefit
