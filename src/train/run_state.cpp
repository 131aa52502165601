#include "train/run_state.h"

#include <algorithm>

#include "core/errors.h"
#include "core/tensor_impl.h"

namespace surefit {

NamedVariables::NamedVariables(const Variables& variables, const Variables& left_out) {
  for (const Variable& variable : variables) {
    const auto same = [&](const Variable& other) { return other.same_as(variable); };
    if (std::ranges::any_of(left_out, same)) continue;
    std::string name = variable.name();
    for (int i = 1; variables_.contains(name); ++i) name = fmt::format("{}:{}", variable.name(), i);
    variables_[name] = variable;
  }
}

NamedTensors NamedVariables::read() const {
  NamedTensors values;
  for (const auto& [name, variable] : variables_) values[name] = transfer(variable, Device::cpu());
  return values;
}

void NamedVariables::write(const NamedTensors& values) const {
  constexpr const char* kRemedy = "resume with the model and the metrics that the run began with";
  for (const auto& [name, variable] : variables_) {
    const auto value = values.find(name);
    const TensorType type{variable.shape(), variable.dtype()};
    if (value == values.end() || type_of(value->second) != type) {
      fail("cannot resume: the checkpoint has no {} \"{}\"; {}", to_string(type), name, kRemedy);
    }
  }
  for (const auto& [name, value] : values) {
    if (variables_.contains(name)) continue;
    fail("cannot resume: the checkpoint holds \"{}\", which this run lacks; {}", name, kRemedy);
  }
  for (const auto& [name, variable] : variables_) variable.assign(values.at(name));
}

void NamedVariables::write_matching(const NamedTensors& values) const {
  for (const auto& [name, variable] : variables_) {
    const auto value = values.find(name);
    if (value != values.end() &&
        type_of(value->second) == TensorType{variable.shape(), variable.dtype()})
      variable.assign(value->second);
  }
}

void add_under(NamedTensors& whole, const std::string& prefix, const NamedTensors& part) {
  for (const auto& [name, tensor] : part) whole[prefix + name] = tensor;
}

NamedTensors take_under(const NamedTensors& whole, const std::string& prefix) {
  NamedTensors part;
  for (const auto& [name, tensor] : whole) {
    if (name.starts_with(prefix)) part[name.substr(prefix.size())] = tensor;
  }
  return part;
}

}  // namespace surefit
