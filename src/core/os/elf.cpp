#include "core/os/elf.h"

#include <elf.h>

#include <cstring>
#include <fstream>
#include <map>

namespace surefit::os {
namespace {

#if defined(__aarch64__)
constexpr int kMachine = EM_AARCH64;
#else
constexpr int kMachine = EM_X86_64;
#endif
constexpr std::size_t kMostDynamicEntries = 1024;
constexpr std::size_t kLongestString = 1 << 15;

/// Zeros where the file ends too soon.
template <class T>
std::vector<T> read_at(std::ifstream& file, std::uint64_t offset, std::size_t count) {
  std::vector<T> values(count);
  file.clear();
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(values.data()), count * sizeof(T));
  return values;
}

}  // namespace

std::optional<DynamicSection> read_dynamic_section(const std::filesystem::path& path) {
  // Opening a pipe or a device may block.
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) return std::nullopt;
  std::ifstream file(path, std::ios::binary);
  if (std::memcmp(read_at<char>(file, 0, SELFMAG).data(), ELFMAG, SELFMAG) != 0)
    return std::nullopt;
  const auto header = read_at<Elf64_Ehdr>(file, 0, 1)[0];
  DynamicSection elf{.is_native =
                         header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == kMachine};
  if (!elf.is_native) return elf;

  const auto segments = read_at<Elf64_Phdr>(file, header.e_phoff, header.e_phnum);
  std::multimap<std::int64_t, std::uint64_t> entries;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_DYNAMIC) continue;
    for (const Elf64_Dyn& entry : read_at<Elf64_Dyn>(file, segment.p_offset, kMostDynamicEntries)) {
      if (entry.d_tag == DT_NULL) break;
      entries.emplace(entry.d_tag, entry.d_un.d_val);
    }
    break;
  }
  const auto text_at = [&](std::uint64_t offset) -> std::string {
    if (!entries.contains(DT_STRTAB)) return "";
    const std::uint64_t address = entries.find(DT_STRTAB)->second + offset;
    for (const Elf64_Phdr& segment : segments) {
      const std::uint64_t within = address - segment.p_vaddr;
      if (segment.p_type != PT_LOAD || within >= segment.p_filesz) continue;
      const auto letters = read_at<char>(file, segment.p_offset + within, kLongestString);
      return {letters.data(), strnlen(letters.data(), letters.size())};
    }
    return "";
  };
  const auto text_of = [&](std::int64_t tag) {
    return entries.contains(tag) ? text_at(entries.find(tag)->second) : "";
  };
  for (const auto& [tag, value] : entries) {
    if (tag == DT_NEEDED) elf.needed.push_back(text_at(value));
  }
  elf.soname = text_of(DT_SONAME);
  elf.runpath = text_of(DT_RUNPATH);
  if (!entries.contains(DT_RUNPATH)) elf.rpath = text_of(DT_RPATH);
  return elf;
}

}  // namespace surefit::os
