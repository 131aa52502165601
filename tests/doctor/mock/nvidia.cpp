// Stands in for both libcuda and NVML, with one card. SUREFIT_MOCK_DRIVER chooses how it fails.

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

bool is(std::string_view mode) {
  const char* chosen = std::getenv("SUREFIT_MOCK_DRIVER");
  return chosen != nullptr && chosen == mode;
}

template <class T>
int give(T* to, T value) {
  *to = value;
  return 0;
}

int give(char* to, unsigned size, const char* text) {
  std::snprintf(to, size, "%s", text);
  return 0;
}

using Card = void*;
using Three = std::array<std::uint64_t, 3>;
constexpr std::uint64_t kGiB = 1 << 30;

}  // namespace

// NOLINTBEGIN(*-identifier-naming,*-named-parameter): NVIDIA's names
extern "C" {

int cuInit(unsigned) {
  if (is("hang")) pause();
  if (is("crash")) {
    std::fputs("last words\n", stderr);
    std::raise(SIGABRT);
  }
  return is("hidden") ? 100 : is("mismatch") ? 803 : 0;
}
int cuDriverGetVersion(int* version) { return give(version, 12040); }
int cuDeviceGetCount(int* count) { return give(count, 1); }
int cuDeviceGet(int* device, int index) { return give(device, index); }
int cuDeviceGetName(char* name, int size, int) { return give(name, size, "NVIDIA RTX 3090"); }
int cuDeviceGetPCIBusId(char* id, int size, int) { return give(id, size, "0000:3B:00.0"); }
int cuDeviceGetAttribute(int* value, int which, int) { return give(value, which == 75 ? 8 : 6); }

int nvmlInit_v2() { return is("mismatch") ? 18 : 0; }
int nvmlSystemGetDriverVersion(char* text, unsigned size) { return give(text, size, "550.54.14"); }
int nvmlDeviceGetCount_v2(unsigned* count) { return give(count, 1U); }
int nvmlDeviceGetHandleByIndex_v2(unsigned, Card*) { return 0; }
int nvmlDeviceGetName(Card, char* name, unsigned size) {
  return give(name, size, "NVIDIA RTX 3090");
}
int nvmlDeviceGetPciInfo_v3(Card, std::array<unsigned, 9>* info) {
  return give(info, {0, 0, 0, 0, 0, 0x3b, 0, 0x220410de, 0});
}
int nvmlDeviceGetMemoryInfo(Card, Three* memory) {
  return give(memory, {24 * kGiB, 2 * kGiB, 22 * kGiB});
}
int nvmlDeviceGetComputeRunningProcesses_v2(Card, unsigned* count, Three* processes) {
  *count = 1;
  return give(processes, {77, 21 * kGiB, 0});
}
int nvmlDeviceGetCurrentClocksThrottleReasons(Card, std::uint64_t* bits) {
  return give<std::uint64_t>(bits, 0x24);
}
int nvmlDeviceGetCurrPcieLinkWidth(Card, unsigned* lanes) { return give(lanes, 4U); }
int nvmlDeviceGetMaxPcieLinkWidth(Card, unsigned*) { return 3; }
}
// NOLINTEND(*-identifier-naming,*-named-parameter)
