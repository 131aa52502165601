#include "ir/op_def.h"

namespace surefit {
namespace {

constinit const OpListing* last_listed = nullptr;

}  // namespace

OpListing::OpListing(const OpDef& listed) noexcept : op(&listed), next(last_listed) {
  last_listed = this;
}

std::vector<std::string_view> operation_names() {
  std::vector<std::string_view> names;
  for (const OpListing* row = last_listed; row != nullptr; row = row->next) {
    names.push_back(row->op->name);
  }
  return names;
}

Types same_as_input(const Types& inputs, const Attrs& /*attrs*/) { return {inputs[0]}; }

}  // namespace surefit
