#include "guarding.h"

#include <mutex>

namespace surefit::python {
namespace {

/// Where a model keeps its memory. Copies share it, and a run fills it without the GIL.
class MemorySlot {
 public:
  std::shared_ptr<TrainingMemory> get() const {
    const std::lock_guard lock(shared_->mutex);
    return shared_->memory;
  }
  void set(std::shared_ptr<TrainingMemory> memory) const {
    const std::lock_guard lock(shared_->mutex);
    shared_->memory = std::move(memory);
  }

 private:
  struct Shared {
    std::mutex mutex;
    std::shared_ptr<TrainingMemory> memory;
  };
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

struct Guarding {
  MemorySlot slot;
  bool predicts;
  std::string stateful_layer;
  bool shuffles;
};

Guarding guarding_of(nb::handle listener) {
  // Asking the type first lets an error in the property through.
  const bool has_one = nb::hasattr(listener.type(), "guarding");
  return has_one ? nb::cast<Guarding>(listener.attr("guarding")) : Guarding();
}

std::optional<std::string> summary_in(const MemorySlot& slot) {
  const std::shared_ptr<TrainingMemory> memory = slot.get();
  if (memory == nullptr || memory->inputs() == nullptr) return std::nullopt;
  return input_summary_json(*memory->inputs());
}

void load_summary(const MemorySlot& slot, const std::string& path) {
  const std::shared_ptr<const InputSummary> summary = read_saved_input_summary(path);
  slot.set(summary != nullptr ? std::make_shared<TrainingMemory>(summary) : nullptr);
}

}  // namespace

GuardContext guard_context(nb::handle listener) {
  const Guarding given = guarding_of(listener);
  return {
      given.stateful_layer, given.shuffles,
      [slot = given.slot](std::shared_ptr<TrainingMemory> memory) { slot.set(std::move(memory)); }};
}

PassGuards pass_guards(nb::handle listener) {
  const Guarding given = guarding_of(listener);
  return {given.slot.get(), given.predicts ? TrainingMemory::Purpose::Prediction
                                           : TrainingMemory::Purpose::Evaluation};
}

void bind_guarding(nb::module_& m) {
  nb::class_<MemorySlot>(m, "TrainingMemory",
                         "What the guards remember of a model's last training data.")
      .def(nb::init<>())
      .def("summary", &summary_in, "The part that is saved with the model, as JSON.")
      .def("load", &load_summary, "path"_a, "Takes that part from a .keras file.");
  m.attr("INPUT_SUMMARY_MEMBER") = kInputSummaryMember;
  nb::class_<Guarding>(
      m, "Guarding",
      "A hook's property `guarding`, if it has one, connects the guards to its model.")
      .def(nb::init<MemorySlot, bool, std::string, bool>(), "memory"_a, "predicts"_a = false,
           "stateful_layer"_a = "", "shuffles"_a = false);
}

}  // namespace surefit::python
