// Stands in for libFuzzer's main: runs a target on the files given, whole and cut short.

#include <cstdio>
#include <fstream>
#include <iterator>
#include <vector>

#include "support.h"

int main(int count, char** paths) {
  for (int i = 1; i < count; ++i) {
    std::ifstream file(paths[i], std::ios::binary);
    if (!file) {
      std::perror(paths[i]);
      return 1;
    }
    const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
    for (std::size_t eighths = 0; eighths <= 8; ++eighths) {
      LLVMFuzzerTestOneInput(bytes.data(), bytes.size() * eighths / 8);
    }
  }
  return count > 1 ? 0 : 1;  // A target whose seeds have moved would test nothing.
}
