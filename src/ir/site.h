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
  /// Such as "block/dense". It includes the enclosing layers, but no model.
  std::string name;
  std::string kind;       ///< The class, such as "Dense".
  bool gradient = false;  ///< Whether this is its backward pass.

  auto operator<=>(const Site&) const = default;
};

/// This thread's site, or null outside every layer, loss, optimizer and metric. Sites are interned:
/// equal ones have one address, and are never freed.
const Site* current_site();
const Site* gradient_site(const Site* site);

/// Such as `Dense "head"` or `the gradient of the loss "mse"`. "the step" for null.
std::string to_string(const Site* site);

/// Sets this thread's site while it lives.
class SiteScope {
 public:
  /// Inside a site of another part, such as a layer that a loss calls, the outer site stays.
  SiteScope(Site::Part part, std::string_view name, std::string_view kind = {});
  explicit SiteScope(const Site* site);
  ~SiteScope();
  SiteScope(const SiteScope&) = delete;
  SiteScope& operator=(const SiteScope&) = delete;

 private:
  const Site* outer_;
};

}  // namespace surefit
