#include "train/epoch_runner.h"

#include <cstdlib>
#include <string_view>
#include <utility>

#include "core/errors.h"
#include "core/tensor_impl.h"
#include "runtime/backend.h"
#include "runtime/phase_timer.h"
#include "train/resident_runner.h"
#include "train/streamed_runner.h"

namespace surefit {

bool streaming_is_forced() {
  const char* setting = std::getenv("SUREFIT_STREAM");
  const std::string_view value = setting != nullptr ? setting : "";
  if (!value.empty() && value != "0" && value != "1") {
    fail("SUREFIT_STREAM is \"{}\": expected 0 or 1", value);
  }
  return value == "1";
}

std::vector<Finding> EpochRunner::take_findings() { return std::exchange(findings_, {}); }
void EpochRunner::note(Finding finding) { findings_.push_back(std::move(finding)); }

EpochRunnerFactory::EpochRunnerFactory(Device device, bool tf32)
    : device_(device), options_{.device = device, .tf32 = tf32} {}

Rows EpochRunnerFactory::resident(Rows rows) {
  for (Tensor& array : rows.arrays) {
    if (array.device() == device_) continue;
    std::weak_ptr<void>& known = copies_[&TensorImpl::of(array)];
    Buffer copy = known.lock();
    if (copy == nullptr) {
      const std::size_t bytes = type_of(array).bytes();
      const std::size_t free = backend_for(device_).free_bytes();
      if (bytes > free - free / 5) {
        fail<DeviceError>("an array of {} MiB would leave too little of the {} MiB that are free",
                          bytes >> 20, free >> 20);
      }
      const PartScope part(Breakdown::Copies);
      known = copy = TensorImpl::of(transfer(array, device_)).buffer;
    }
    array = TensorImpl::make(type_of(array), device_, std::move(copy));
  }
  return rows;
}

std::unique_ptr<EpochRunner> EpochRunnerFactory::operator()(const Phase& phase,
                                                            const Batching& batching) {
  StepFunction step_function = phase.step_function;
  std::string obstacle;
  if (!phase.source && !phase.batched && !step_function.eager && !streaming_is_forced()) {
    try {
      return make_resident_runner(phase, resident(phase.rows), batching, options_);
    } catch (const Untraceable&) {
      step_function.eager = true;
    } catch (const DeviceError& error) {
      obstacle = error.what();  // If the data's size was not the cause, it will come again.
    }
  }
  auto runner = std::make_unique<StreamedRunner>(std::move(step_function), options_);
  runner->set_source(source_of(phase, batching), phase.rows_version);
  runner->compile_expected();
  if (!obstacle.empty()) {
    runner->note({.id = "data-streamed",
                  .severity = Severity::Info,
                  .message = fmt::format("the data is streamed to {}, which may be slower: {}",
                                         to_string(device_), obstacle),
                  .fix = "to keep it there, store it in a smaller dtype and rescale in the model"});
  }
  return runner;
}

}  // namespace surefit
