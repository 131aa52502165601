#include "ops/op_def.h"

namespace surefit {
namespace {

constinit const OpListing* last_listed = nullptr;

void append_list(std::string& key, const Ints& list) {
  append_key(key, static_cast<std::int64_t>(list.size()));
  for (const std::int64_t number : list) append_key(key, number);
}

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

void append_key(std::string& key, std::int64_t number) {
  key.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void append_key(std::string& key, const TensorType& type) {
  append_list(key, type.shape);
  key.push_back(static_cast<char>(type.dtype));
}

void append_key(std::string& key, const Attrs& attrs) {
  for (const Ints* list :
       {&attrs.shape, &attrs.axes, &attrs.starts, &attrs.steps, &attrs.options}) {
    append_list(key, *list);
  }
  key.push_back(static_cast<char>(attrs.dtype));
}

Types same_as_input(const Types& inputs, const Attrs& /*attrs*/) { return {inputs[0]}; }

Types shape_from_attrs(const Types& inputs, const Attrs& attrs) {
  return {{attrs.shape, inputs[0].dtype}};
}

}  // namespace surefit
