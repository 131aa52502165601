#include "early_gpu.h"

#include <filesystem>

#include "data/dataset.h"
#include "keras/model_workload.h"
#include "nn/model.h"
#include "running.h"
#include "runtime/kernel_cache.h"
#include "train/placement/choice.h"

namespace surefit::cli {
namespace {

/// Even on the CPU. A folder of data always does.
bool outlasts_the_drivers_start(const TrainArguments& arguments) {
  constexpr double kBytes = 32e6;
  std::error_code unknown;
  const auto bytes = static_cast<double>(std::filesystem::file_size(arguments.data.path, unknown));
  return unknown ? std::filesystem::is_directory(arguments.data.path, unknown)
                 : bytes * static_cast<double>(arguments.fit.epochs) >= kBytes;
}

}  // namespace

EarlyGpu::EarlyGpu(const TrainArguments& arguments) : options_(arguments.fit) {
  named_ = open_named(options_.device);
  if (named_.valid() || !gpu_may_exist()) return;
  std::error_code ignored;
  key_ = fmt::format("command 1\n{}\n{}\n{} {}",
                     std::filesystem::absolute(arguments.model.path, ignored).string(),
                     std::filesystem::absolute(arguments.data.path, ignored).string(),
                     options_.epochs, options_.batch_size);
  took_gpu_ = run_notes().find(key_) == "gpu";
  if (took_gpu_) {
    ahead_ = open_gpu_ahead();
  } else if (outlasts_the_drivers_start(arguments)) {
    driver_ = std::async(std::launch::async, [] { list_devices(); });
  }
}

void EarlyGpu::consider(const Model& model, const Dataset& data) {
  if (key_.empty() || ahead_.valid() || options_.resume) return;
  Workload work = workload_of(ModelImpl::of(model), {DatasetImpl::of(data).types[0]}, data.size(),
                              options_.batch_size);
  work.steps *= kForwardPassesInAStep * static_cast<double>(options_.epochs);
  if (clearly_wants_gpu(work)) ahead_ = open_gpu_ahead();
}

std::string EarlyGpu::request(Report& report) {
  if (!named_.valid()) return "auto";
  const Placement placement = named_.get();
  const std::string device = announce(placement, report);
  return placement.every_gpu ? "gpu:all" : device;
}

void EarlyGpu::remember(Device used) const {
  if (!key_.empty() && used.is_gpu() != took_gpu_)
    run_notes().store(key_, used.is_gpu() ? "gpu" : "cpu");
}

}  // namespace surefit::cli
