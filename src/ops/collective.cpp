#include "ops/collective.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "core/tensor_impl.h"
#include "ops/dispatch.h"

namespace surefit {
namespace {

struct OpenLinks {
  std::mutex mutex;
  std::vector<Link*> by_number;
};

OpenLinks& open_links() {
  static auto* const instance = new OpenLinks;
  return *instance;
}

}  // namespace

Link::Link(Share share) : share_(share) {
  const std::lock_guard lock(open_links().mutex);
  number_ = std::ssize(open_links().by_number);
  open_links().by_number.push_back(this);
}

Link::~Link() {
  const std::lock_guard lock(open_links().mutex);
  open_links().by_number[number_] = nullptr;
}

constexpr OpDef kBatchRows{"batch_rows", OpKind::Reshape, same_as_input, no_gradient};
constexpr OpDef kAllReduce{"all_reduce", OpKind::Native, same_as_input, no_gradient};
constexpr OpDef kAwait{"await", OpKind::Native, same_as_input, no_gradient};

Attrs Collective::to_attrs() const {
  return {.shape = type.shape,
          .options = {link->number(), static_cast<std::int64_t>(op), gathers ? 1 : 0},
          .dtype = type.dtype};
}

Collective Collective::from_attrs(const Attrs& attrs) {
  const std::lock_guard lock(open_links().mutex);
  return {open_links().by_number[attrs.options[0]],
          static_cast<ScalarOp>(attrs.options[1]),
          attrs.options[2] != 0,
          {attrs.shape, attrs.dtype}};
}

Tensors shared_over(Link& link, Tensors batch) {
  const auto first = std::ranges::find_if(batch, [](const Tensor& x) { return x.rank() > 0; });
  if (first == batch.end() || !link.share().splits(first->dim(0))) return batch;
  const std::int64_t rows = first->dim(0);
  for (Tensor& array : batch) {
    if (array.rank() > 0 && array.dim(0) == rows)
      array = invoke(kBatchRows, {array}, Collective{&link}.to_attrs());
  }
  return batch;
}

Tensor all_reduce(const Tensor& part, Collective how, const Tensor& after) {
  how.type = type_of(part);
  return invoke(kAllReduce, after.defined() ? Tensors{part, after} : Tensors{part}, how.to_attrs());
}

}  // namespace surefit
