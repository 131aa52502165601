#pragma once

#include "doctor/snapshot.h"

// The names of a snapshot's facts in a file, one line each. The first name is the one written;
// those after a "|" are also read. `f` reads, writes or edits the fact.
namespace surefit::doctor {

void fields(Process& x, auto&& f) {
  f("pid", x.pid);
  f("name|command|process", x.name);
  f("memory_gb|memory|used_memory", x.memory_gb);
}

void fields(Gpu& x, auto&& f) {
  f("name|model", x.name);
  f("vendor", x.vendor);
  f("uuid", x.uuid);
  f("pci_address", x.pci_address);
  f("pci_id", x.pci_id);
  f("kernel_driver|driver_in_use", x.kernel_driver);
  f("index", x.index);
  f("seen_by_nvml", x.seen_by_nvml);
  f("seen_by_cuda", x.seen_by_cuda);
  f("compute_capability|capability|compute_cap|cc|sm", x.compute_capability);
  f("memory_gb|memory|total_memory|memory_total|vram", x.memory_gb);
  f("free_memory_gb|memory_free", x.free_memory_gb);
  f("free_memory", x.free_memory);
  f("other_processes|memory_held", x.other_processes);
  f("processes|other_processes", x.processes);
  f("utilization_percent|utilization", x.utilization_percent);
  f("temperature_c|temperature|temp", x.temperature_c);
  f("slowdown_temperature_c", x.slowdown_temperature_c);
  f("overheating|thermal_throttling|thermal_slowdown", x.overheating);
  f("throttle_reasons|throttle_reason|throttling|throttle|throttled", x.throttle_reasons);
  f("clock_mhz", x.clock_mhz);
  f("max_clock_mhz", x.max_clock_mhz);
  f("power_limit_w|power_limit", x.power_limit_w);
  f("default_power_limit_w|default_power_limit", x.default_power_limit_w);
  f("pcie|pcie_link|slot", x.pcie);
  f("pcie_width|pcie_lanes|pcie_link_width|pcie_current_width", x.pcie_width);
  f("pcie_max_width|pcie_width_max", x.pcie_max_width);
  f("pcie_generation|pcie_gen", x.pcie_generation);
  f("pcie_max_generation|pcie_max_gen", x.pcie_max_generation);
  f("compute_mode", x.compute_mode);
  f("mig_enabled|mig|mig_mode", x.mig_enabled);
  f("mig_instances|mig_devices", x.mig_instances);
  f("uncorrected_ecc_errors|ecc_errors", x.uncorrected_ecc_errors);
  f("lost|fallen_off_bus", x.lost);
}

void fields(Driver& x, auto&& f) {
  f("installed|present", x.installed);
  f("version", x.version);
  f("cuda|cuda_version|max_cuda", x.cuda);
  f("kernel_module|kernel_module_version|kernel|module", x.kernel_module);
  f("user_space|userspace|user_space_version|library|nvml|libcuda", x.user_space);
  f("open_kernel_module", x.open_kernel_module);
  f("nvidia_smi_works|nvidia_smi", x.nvidia_smi_works);
  f("nvml_error", x.nvml_error);
  f("cuda_error|cuinit|cuinit_error|init_error|error_code", x.cuda_error);
  f("error|cuda_error|cuinit|cuinit_error|init_error|nvml_error|nvidia_smi", x.error);
  f("device_count", x.device_count);
  f("linux_driver_installed_in_wsl", x.linux_driver_installed_in_wsl);
}

void fields(DeviceNode& x, auto&& f) {
  f("path|name", x.path);
  f("present|exists", x.present);
  f("accessible|readable|writable", x.accessible);
  f("group", x.group);
  f("mode|permissions", x.mode);
}

void fields(Library& x, auto&& f) {
  f("name|soname", x.name);
  f("version", x.version);
  f("dir|path|location", x.dir);
  f("present|found|installed|exists", x.present);
  f("stub", x.stub);
  f("on_path|on_loader_path|on_library_path|in_path", x.on_path);
  f("shadowed", x.shadowed);
  f("source", x.source);
  f("installer", x.installer);
}

void fields(Package& x, auto&& f) {
  f("name", x.name);
  f("version", x.version);
  f("installer", x.installer);
  f("index|channel", x.index);
  f("build|build_string|variant", x.build);
  f("dir|path|location", x.dir);
  f("gpu_build|cuda_build|is_cuda_build|built_with_cuda", x.gpu_build);
  f("cuda|cuda_version", x.cuda);
  f("cudnn|cudnn_version", x.cudnn);
  f("rocm|hip", x.rocm);
  f("architectures|arch_list|archs|compute_capabilities|cuda_compute_capabilities",
    x.architectures);
  f("extras", x.extras);
  f("requirements|requires", x.requirements);
  f("threads|num_threads", x.threads);
  f("cuda_device_count", x.cuda_device_count);
  f("tf32|allow_tf32|tf32_enabled", x.tf32);
  f("libraries", x.libraries);
}

void fields(Container& x, auto&& f) {
  f("runtime", x.runtime);
  f("nvidia_runtime|nvidia_container_toolkit", x.nvidia_runtime);
  f("gpu_access|gpus|gpus_flag", x.gpu_access);
  f("shm_size|shm", x.shm_size);
  f("cpu_quota_cores|cpu_quota|cpu_limit|cpus", x.cpu_quota_cores);
  f("throttled_fraction", x.throttled_fraction);
  f("memory_limit_gb", x.memory_limit_gb);
}

void fields(FabricManager& x, auto&& f) {
  f("needed|required", x.needed);
  f("installed|present", x.installed);
  f("running|active", x.running);
  f("matches_driver", x.matches_driver);
  f("version", x.version);
}

void fields(Workload& x, auto&& f) {
  f("description|model|operation|task", x.description);
  f("layers", x.layers);
  f("parameters|params", x.parameters);
  f("hidden", x.hidden);
  f("batch|batch_size", x.batch);
  f("memory_gb", x.memory_gb);
  f("input", x.input);
  f("use_multiprocessing", x.use_multiprocessing);
  f("workers|num_workers", x.workers);
}

void fields(FailedProbe& x, auto&& f) {
  f("probe", x.probe);
  f("problem", x.problem);
}

void fields(LiveCheck& x, auto&& f) {
  f("name", x.name);
  f("passed", x.passed);
  f("error", x.error);
  f("tolerance", x.tolerance);
}

void fields(LiveResult& x, auto&& f) {
  f("framework", x.framework);
  f("device", x.device);
  f("problem", x.problem);
  f("timed_out", x.timed_out);
  f("tf32", x.tf32);
  f("checks", x.checks);
  f("launch_latency_us", x.launch_latency_us);
  f("memory_bandwidth_gb_s", x.memory_bandwidth_gb_s);
  f("host_to_device_gb_s", x.host_to_device_gb_s);
  f("device_to_host_gb_s", x.device_to_host_gb_s);
  f("gflops", x.gflops);
}

void fields(Snapshot& x, auto&& f) {
  f("os|platform", x.os);
  f("kernel", x.kernel);
  f("machine|arch|architecture", x.machine);
  f("wsl", x.wsl);
  f("secure_boot", x.secure_boot);
  f("iommu|vt_d|acs|pcie_acs", x.iommu);
  f("container", x.container);
  f("cpu", x.cpu);
  f("cpu_flags", x.cpu_flags);
  f("cpu_cores|affinity_cores|cpu_affinity", x.cpu_cores);
  f("host_cores", x.host_cores);
  f("memory_gb|ram", x.memory_gb);
  f("shm_gb|shm_size|shm|dev_shm", x.shm_gb);
  f("gpus|gpu", x.gpus);
  f("gpu_count", x.gpu_count);
  f("driver", x.driver);
  f("kernel_modules", x.kernel_modules);
  f("device_nodes|devices", x.device_nodes);
  f("fabric_manager", x.fabric_manager);
  f("libraries", x.libraries);
  f("libraries_complete", x.libraries_complete);
  f("env|environment", x.env);
  f("python", x.python);
  f("python_path", x.python_path);
  f("environment_manager", x.environment_manager);
  f("packages", x.packages);
  f("packages_complete", x.packages_complete);
  f("workload", x.workload);
  f("failed_probes", x.failed_probes);
  f("live", x.live);
}

}  // namespace surefit::doctor
