#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

// What is known of one machine. Probes fill it, rules read it, and a file can hold it under the
// same names (snapshot_fields.h). Every fact is optional: empty means unknown, never "no".
namespace surefit::doctor {

using Text = std::optional<std::string>;
using Flag = std::optional<bool>;
using Number = std::optional<double>;
using Words = std::vector<std::string>;

struct Process {
  Number pid;
  Text name;
  Number memory_gb;
};

/// Sizes in `_gb` are GiB throughout.
struct Gpu {
  Text name;
  Text vendor;  ///< "nvidia", "amd", "intel"...
  Text uuid;
  Text pci_address;
  Text pci_id;         ///< "10de:2330".
  Text kernel_driver;  ///< The module bound to it: "nvidia", "nouveau", "vfio-pci", or "" for none.
  Number index;        ///< NVML's.
  Flag seen_by_nvml;
  Flag seen_by_cuda;
  Text compute_capability;  ///< "8.6".
  Number memory_gb;
  Number free_memory_gb;
  Text free_memory;  ///< In words, where a report has no figure.
  Flag other_processes;
  std::vector<Process> processes;  ///< Others than this one.
  Number utilization_percent;
  Number temperature_c;
  Number slowdown_temperature_c;
  Flag overheating;
  /// Of "thermal", "power_cap", "power_brake", "hardware_slowdown", "application_clocks", "idle".
  Words throttle_reasons;
  Number clock_mhz;
  Number max_clock_mhz;
  Number power_limit_w;
  Number default_power_limit_w;
  Text pcie;  ///< In words, where a report has no figures.
  Number pcie_width;
  Number pcie_max_width;
  Number pcie_generation;  ///< Drops on a healthy card that is idle.
  Number pcie_max_generation;
  Text compute_mode;  ///< "default", "exclusive_process" or "prohibited".
  Flag mig_enabled;
  Number mig_instances;
  Number uncorrected_ecc_errors;
  Flag lost;  ///< Has fallen off the bus.
};

struct Driver {
  Flag installed;
  Text version;
  Text cuda;           ///< The newest CUDA that it runs: "12.4".
  Text kernel_module;  ///< The loaded module's version.
  Text user_space;     ///< The version of the libcuda that the loader picks.
  Flag open_kernel_module;
  Flag nvidia_smi_works;  ///< NVML starts.
  Number nvml_error;      ///< nvmlInit's result.
  Number cuda_error;      ///< cuInit's result; 0 is success.
  Text error;             ///< The same in words, or why the library did not load.
  Number device_count;    ///< cuDeviceGetCount's.
  Flag linux_driver_installed_in_wsl;
};

struct DeviceNode {
  Text path;
  Flag present;
  Flag accessible;  ///< For reading and writing, by this user.
  Text group;
  Text mode;  ///< "0660".
};

/// One copy of a library or tool. Copies of one name are listed in the loader's order.
struct Library {
  Text name;  ///< A soname ("libcudnn.so.8"), a family ("cudnn", "cuda") or a tool ("ptxas").
  Text version;
  Text dir;
  Flag present;  ///< False: looked for and not found.
  Flag stub;
  Flag on_path;   ///< False: it is on the disk, where the loader does not look.
  Flag shadowed;  ///< An earlier copy is loaded in its place.
  Text source;    ///< "RPATH", "LD_LIBRARY_PATH", "RUNPATH", "ld.so.cache", "PATH"...
  Text installer;
};

struct Package {
  Text name;
  Text version;    ///< With its local part: "2.8.0+cu128".
  Text installer;  ///< "pip", "uv", "conda"...
  Text index;      ///< "PyPI", an address, or conda's channel.
  Text build;      ///< conda's build string.
  Text dir;
  Flag gpu_build;  ///< Built for CUDA. A file's `"cuda": null` reads as false.
  Text cuda;
  Text cudnn;  ///< TensorFlow states the major only.
  Text rocm;
  Words architectures;  ///< "sm_86" is a cubin, "compute_86" PTX.
  std::optional<Words> extras;
  Words requirements;  ///< As in METADATA's Requires-Dist: "numpy<2".
  Number threads;
  Number cuda_device_count;
  Flag tf32;
  /// What this package would load, where its RPATH or preloading makes that differ from the rest.
  std::vector<Library> libraries;
};

struct Container {
  Text runtime;  ///< "docker", "podman", "kubernetes", "apptainer"... Empty outside one.
  Flag nvidia_runtime;
  Flag gpu_access;
  Text shm_size;  ///< In words, where a report has no figure.
  Number cpu_quota_cores;
  Number throttled_fraction;  ///< Of the scheduler's periods.
  Number memory_limit_gb;
};

struct FabricManager {
  Flag needed;  ///< The machine has NVSwitches.
  Flag installed;
  Flag running;
  Flag matches_driver;
  Text version;
};

struct Workload {
  Text description;
  std::vector<double> layers;  ///< The widths of a dense network, input first.
  Number parameters;
  Number hidden;
  Number batch;
  Number memory_gb;
  Text input;
  Flag use_multiprocessing;
  Number workers;
};

struct FailedProbe {
  Text probe;
  Text problem;
};

/// One computation on a GPU, compared with the CPU.
struct LiveCheck {
  Text name;  ///< "product", "convolution", "training", "peer copy"...
  Flag passed;
  Number error;  ///< Relative to the CPU's result.
  Number tolerance;
};

struct LiveResult {
  Text framework;  ///< "surefit", "torch", "tensorflow" or "jax".
  Text device;     ///< "gpu:0", or "cpu" if the framework found no GPU.
  Text problem;    ///< Why it did not finish: an exception, a signal or the time limit.
  Flag timed_out;
  Flag tf32;  ///< Its float32 products have the error of TF32.
  std::vector<LiveCheck> checks;
  Number launch_latency_us;
  Number memory_bandwidth_gb_s;
  Number host_to_device_gb_s;
  Number device_to_host_gb_s;
  Number gflops;
};

struct Snapshot {
  Text os;  ///< "Ubuntu 24.04.3", "Windows 10".
  Text kernel;
  Text machine;  ///< "x86_64".
  Number wsl;    ///< 1 or 2; 0 outside it.
  Flag secure_boot;
  Text iommu;  ///< "enabled" (translating), "passthrough" or "disabled".
  Container container;

  Text cpu;
  std::map<std::string, bool> cpu_flags;  ///< By /proc/cpuinfo's names; false if it lacks one.
  Number cpu_cores;                       ///< Those that the affinity mask allows.
  Number host_cores;
  Number memory_gb;
  Number shm_gb;

  std::vector<Gpu> gpus;
  Number gpu_count;  ///< NVIDIA's alone, whatever CUDA_VISIBLE_DEVICES says. 0: looked, found none.
  Driver driver;
  std::map<std::string, bool> kernel_modules;  ///< Loaded or not: nvidia, nvidia_uvm, nouveau.
  std::vector<DeviceNode> device_nodes;
  FabricManager fabric_manager;

  std::vector<Library> libraries;
  /// `libraries` names every CUDA library on the loader's path, so one that is not there is
  /// missing.
  Flag libraries_complete;
  std::map<std::string, std::string> env;

  Text python;  ///< Its version.
  Text python_path;
  Text environment_manager;  ///< "conda", "venv", "system"...
  std::vector<Package> packages;
  Flag packages_complete;  ///< As `libraries_complete`, for frameworks and their companions.

  Workload workload;
  std::vector<FailedProbe> failed_probes;
  std::vector<LiveResult> live;
};

}  // namespace surefit::doctor
