#include "ops/collective.h"

#include <algorithm>
#include <atomic>

#include "core/tensor_impl.h"
#include "ir/dispatch.h"

namespace surefit {
namespace {

std::atomic<std::int64_t> links_made{0};

}  // namespace

Communicator::Communicator(Shard shard) : shard_(shard), number_(links_made++) {}

constexpr OpDef kBatchRows{"batch_rows", OpKind::Reshape, same_as_input, no_gradient};
constexpr OpDef kAllReduce{"all_reduce", OpKind::Native, same_as_input, no_gradient};
constexpr OpDef kAwait{"await", OpKind::Native, same_as_input, no_gradient};

void Collective::list(AttrWriter& write) const {
  write("link", communicator->number());
  write("op", op);
  write("gathers", gathers);
  write("shape", type.shape);
  write("dtype", type.dtype);
}

Tensors shared_over(Communicator& communicator, Tensors batch) {
  const auto first = std::ranges::find_if(batch, [](const Tensor& x) { return x.rank() > 0; });
  if (first == batch.end() || !communicator.shard().splits(first->dim(0))) return batch;
  const std::int64_t rows = first->dim(0);
  for (Tensor& array : batch) {
    if (array.rank() > 0 && array.dim(0) == rows)
      array = invoke(kBatchRows, {array}, Collective{&communicator});
  }
  return batch;
}

Tensor all_reduce(const Tensor& part, Collective how, const Tensor& after) {
  how.type = type_of(part);
  return invoke(kAllReduce, after.defined() ? Tensors{part, after} : Tensors{part}, how);
}

}  // namespace surefit
