// Compiles a program with g++. The "cubin" is a shared library that exports its kernels.

#include <fcntl.h>
#include <nvrtc.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

struct _nvrtcProgram {  // NOLINT(*-reserved-identifier): named by nvrtc.h
  std::string source;
  std::string log;
  std::string image;
};

namespace {

constexpr std::array kArchitectures{50, 61, 70, 75, 80, 86, 89, 90, 100, 120};

std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

/// Defines an emulator::Kernel for each `__global__ void __launch_bounds__(...) name(`.
std::string exports_for(const std::string& source) {
  std::ostringstream text;
  for (std::size_t at = 0; (at = source.find("__global__", at)) != std::string::npos;) {
    at = source.find(") ", at) + 2;
    const std::string name = source.substr(at, source.find('(', at) - at);
    text << "\nextern \"C\" { __attribute__((visibility(\"default\"))) emulator::Kernel emulated_"
         << name << "{\"" << name << "\", emulator::parameter_count(" << name << "), emulator::run<"
         << name << ">, __bss_start, _end, &emulated_runtime}; }\n";
  }
  return text.str();
}

bool succeeds(std::vector<std::string> command, const std::string& log) {
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  int status = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return status == 0 && waitpid(child, &status, 0) == child && status == 0;
}

template <class T>
nvrtcResult answer(T* result, std::type_identity_t<T> value) {
  *result = value;
  return NVRTC_SUCCESS;
}

}  // namespace

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 13;
  return answer(minor, 99);
}

const char* nvrtcGetErrorString(nvrtcResult result) {
  if (result == NVRTC_SUCCESS) return "NVRTC_SUCCESS";
  return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION"
                                           : "NVRTC_ERROR_INTERNAL_ERROR";
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return answer(count, kArchitectures.size()); }

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  std::ranges::copy(kArchitectures, architectures);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                               const char* const*, const char* const*) {
  return answer(program, new _nvrtcProgram{source});
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return answer(program, nullptr);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int, const char* const* options) {
  if (const char* word = std::getenv("SUREFIT_EMULATED_REFUSAL");
      word != nullptr && program->source.find(word) != std::string::npos) {
    program->log = "an emulated error";
    return NVRTC_ERROR_COMPILATION;
  }
  const std::string target = options[0];  // Such as "--gpu-architecture=sm_90".
  std::string folder = std::filesystem::temp_directory_path() / "surefit-nvrtc-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return NVRTC_ERROR_INTERNAL_ERROR;
  std::ofstream(folder + "/kernel.cpp") << program->source << exports_for(program->source);
  const std::string architecture =
      std::to_string(10 * std::stoi(target.substr(target.rfind('_') + 1)));
  // Without start files, .bss holds nothing but the kernels' shared arrays.
  const bool compiled = succeeds({"g++",
                                  "-std=c++17",
                                  "-O1",
                                  "-w",
                                  "-pipe",
                                  "-shared",
                                  "-fPIC",
                                  "-nostdlib",
                                  "-fvisibility=hidden",
                                  "-fno-gnu-unique",
                                  "-fno-exceptions",
                                  "-fno-strict-aliasing",
                                  "-fno-math-errno",
                                  "-ffp-contract=off",
                                  "-fsanitize=alignment,bounds",
                                  "-fsanitize-undefined-trap-on-error",
                                  "-DSUREFIT_EMULATOR=" + architecture,
                                  "-include",
                                  SUREFIT_KERNEL_PRELUDE,
                                  folder + "/kernel.cpp",
                                  "-lgcc",  // For conversions of float16.
                                  "-o",
                                  folder + "/kernel.so"},
                                 folder + "/log");
  program->log = read_file(folder + "/log");
  program->image = read_file(folder + "/kernel.so");
  std::filesystem::remove_all(folder);
  return compiled ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, std::size_t* size) {
  return answer(size, program->log.size() + 1);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  std::copy_n(program->log.c_str(), program->log.size() + 1, log);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) {
  return answer(size, program->image.size());
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) {
  std::ranges::copy(program->image, image);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, std::size_t* size) {
  return nvrtcGetCUBINSize(program, size);
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* image) { return nvrtcGetCUBIN(program, image); }
