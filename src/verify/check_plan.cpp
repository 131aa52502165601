#include "verify/check_plan.h"

#include "core/tensor_impl.h"
#include "ir/eager_scope.h"

namespace surefit::verify {

std::unique_ptr<Plan> make_check_plan(Graph graph, Device device, const CompileOptions& options) {
  const EagerScope eager;
  return std::make_unique<Plan>(
      std::move(graph), device, options,
      PlanOptions{.is_kept = false, .tier = Tier::Generic, .repeats = true});
}

CompileOptions without_fusion() {
  std::vector<std::string> passes = pass_names();
  std::erase(passes, "drop-dead");
  std::erase(passes, "share-memory");
  return {.disabled_passes = passes};
}

Tensor borrowed(const TensorType& type, Device device, void* address) {
  return TensorImpl::make(type, device, Buffer(address, [](void*) {}));
}

}  // namespace surefit::verify
