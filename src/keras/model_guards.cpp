#include "keras/model_guards.h"

#include <utility>

#include "diagnostics/guards/pass_guards.h"
#include "nn/model.h"
#include "train/progress_bar.h"

namespace surefit {
namespace {

template <class Data>
void guard(ModelImpl& model, TrainingMemory::Purpose purpose, const Data& data,
           const InferenceOptions& options) {
  if (model.memory == nullptr && model.input_summary != nullptr)
    model.memory = std::make_shared<TrainingMemory>(model.input_summary);
  PassGuards guards(model.memory, purpose, Checks(options.disabled_checks));
  guards.see(data);
  for (const Finding& finding : guards.findings())
    options.on_finding ? options.on_finding(finding) : ProgressBar().on_finding(finding);
}

}  // namespace

GuardContext guard_context(ModelImpl& model) {
  return {.remember = [&model](std::shared_ptr<TrainingMemory> memory) {
    model.input_summary = memory != nullptr ? memory->inputs() : nullptr;
    model.memory = std::move(memory);
  }};
}

void guard_rows(ModelImpl& model, TrainingMemory::Purpose purpose, const Rows& rows,
                const InferenceOptions& options) {
  guard(model, purpose, rows, options);
}

void guard_dataset(ModelImpl& model, TrainingMemory::Purpose purpose, const DatasetImpl& data,
                   const InferenceOptions& options) {
  guard(model, purpose, data, options);
}

}  // namespace surefit
