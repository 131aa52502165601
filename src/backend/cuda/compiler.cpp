#include "backend/cuda/compiler.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nvrtc.h>

#include <algorithm>
#include <sstream>

#include "backend/cuda/library.h"
#include "core/errors.h"
#include "core/out_of_memory.h"

namespace surefit::cuda {
namespace {

std::vector<std::string> options_for(const Toolkit& toolkit) {
  // Without contraction a value is the same in every kernel that computes it, which comparisons
  // such as x == max(x) rely on. Denormals are flushed, as on the CPU.
  // Hopper's own instructions need the suffix "a", for code that runs on no later card.
  return {fmt::format("--gpu-architecture={}_{}{}", toolkit.loads_ptx ? "compute" : "sm",
                      toolkit.architecture,
                      toolkit.architecture == 90 && !toolkit.loads_ptx ? "a" : ""),
          "--std=c++17", "--fmad=false", "--ftz=true", "--device-as-default-execution-space"};
}

/// What an NVRTC says of itself.
struct About {
  explicit About(const Library& library) {
    SUREFIT_IMPORT(nvrtcVersion);
    SUREFIT_IMPORT(nvrtcGetNumSupportedArchs);
    SUREFIT_IMPORT(nvrtcGetSupportedArchs);
    int count = 0;
    nvrtcVersion(&major, &minor);
    nvrtcGetNumSupportedArchs(&count);
    architectures.resize(count);
    nvrtcGetSupportedArchs(architectures.data());
  }

  int major = 0;
  int minor = 0;
  std::vector<int> architectures;
};

Library nvrtc_for(const Toolkit& toolkit) {
  // One that is too new for the card is opened too, so that the message can say what was found.
  const Toolkit any{.driver_version = toolkit.driver_version};
  const auto objection = [&](const Library& library) -> std::string {
    const About about(library);
    if (std::ranges::count(about.architectures, toolkit.architecture) > 0) return "";
    return fmt::format("the card is sm_{}, and NVRTC {}.{} compiles only for sm_{}",
                       toolkit.architecture, about.major, about.minor,
                       fmt::join(about.architectures, ", "));
  };
  std::vector<std::string> names = toolkit.library_names("libnvrtc");
  for (const std::string& name : any.library_names("libnvrtc")) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return {"NVRTC, the CUDA compiler library,", names, toolkit.remedy(), objection};
}

/// Whether the fault that `opaque` in scalar_math.h avoids has struck all the same. It shows as a
/// field of bits that reaches past the end of its register.
bool has_lost_a_sign(const std::string& ptx) {
  for (std::size_t at = 0; (at = ptx.find("bfe.u64", at)) != ptx.npos; ++at) {
    std::istringstream line(ptx.substr(at, ptx.find(';', at) - at));
    std::string skipped;
    int first = 0;
    int count = 0;
    line >> skipped >> skipped >> skipped >> first >> skipped >> count;
    if (first + count > 64) return true;
  }
  return false;
}

}  // namespace

struct Compiler::Api {
  Library library;
  SUREFIT_IMPORT(nvrtcGetErrorString);
  SUREFIT_IMPORT(nvrtcCreateProgram);
  SUREFIT_IMPORT(nvrtcDestroyProgram);
  SUREFIT_IMPORT(nvrtcCompileProgram);
  SUREFIT_IMPORT(nvrtcGetProgramLogSize);
  SUREFIT_IMPORT(nvrtcGetProgramLog);
  SUREFIT_IMPORT(nvrtcGetCUBINSize);
  SUREFIT_IMPORT(nvrtcGetCUBIN);
  SUREFIT_IMPORT(nvrtcGetPTXSize);
  SUREFIT_IMPORT(nvrtcGetPTX);

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) fail<DeviceError>("NVRTC failed: {}", nvrtcGetErrorString(result));
  }
};

Compiler::Compiler(const Toolkit& toolkit) : api_(new Api{nvrtc_for(toolkit)}), toolkit_(toolkit) {
  const About about(api_->library);
  release_ = 100 * about.major + about.minor;
  version_ = fmt::format("{}.{}", about.major, about.minor);
}

Compiler::~Compiler() = default;

std::string Compiler::settings() const {
  return fmt::format("NVRTC {} {}\n", version_, fmt::join(options_for(toolkit_), " "));
}

std::string Compiler::compile(const std::string& source, bool is_users) const {
  nvrtcProgram program = nullptr;
  api_->check(api_->nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(api_->nvrtcDestroyProgram)> owner(
      &program, api_->nvrtcDestroyProgram);

  std::vector<std::string> options = options_for(toolkit_);
  if (release_ >= 1204 && !is_users) options.emplace_back("--minimal");
  if (release_ >= 1209) options.emplace_back("--no-cache");  // Surefit has a cache of its own.
  std::vector<const char*> arguments(options.size());
  std::transform(options.begin(), options.end(), arguments.begin(),
                 [](const std::string& option) { return option.c_str(); });
  const nvrtcResult result =
      api_->nvrtcCompileProgram(program, static_cast<int>(arguments.size()), arguments.data());
  std::size_t size = 0;
  if (result != NVRTC_SUCCESS) {
    api_->check(api_->nvrtcGetProgramLogSize(program, &size));
    std::string log(size, '\0');
    api_->check(api_->nvrtcGetProgramLog(program, log.data()));
    const std::string message =
        fmt::format("NVRTC {} could not compile a kernel for sm_{}: {}\n{}", version_,
                    toolkit_.architecture, api_->nvrtcGetErrorString(result), log.c_str());
    if (is_users) fail<DeviceError>("{}", message);
    fail<WorkRefused>("{}", message);
  }
  const auto output = [&](const auto& get_size, const auto& get) {
    api_->check(get_size(program, &size));
    std::string bytes(size, '\0');
    api_->check(get(program, bytes.data()));
    return bytes;
  };
  const auto ptx = [&] { return output(api_->nvrtcGetPTXSize, api_->nvrtcGetPTX); };
  if (toolkit_.architecture < 70 && has_lost_a_sign(ptx())) {
    fail<WorkRefused>("NVRTC {} compiles a kernel's test of an int64's sign wrongly for sm_{}",
                      version_, toolkit_.architecture);
  }
  return toolkit_.loads_ptx ? ptx() : output(api_->nvrtcGetCUBINSize, api_->nvrtcGetCUBIN);
}

}  // namespace surefit::cuda
