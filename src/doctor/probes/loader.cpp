#include "doctor/probes/loader.h"

#include <elf.h>

#include <cstring>
#include <fstream>

namespace surefit::doctor {
namespace {

#if defined(__aarch64__)
constexpr int kMachine = EM_AARCH64;
constexpr const char* kTriplet = "aarch64-linux-gnu";
#else
constexpr int kMachine = EM_X86_64;
constexpr const char* kTriplet = "x86_64-linux-gnu";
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

std::vector<Path> folders_of(const std::string& list, const Path& origin) {
  std::vector<Path> folders;
  for (std::string folder : split_at(list, ":")) {
    for (const std::string_view token : {"${ORIGIN}", "$ORIGIN"}) {
      if (folder.starts_with(token)) folder.replace(0, token.size(), origin);
    }
    folders.push_back(Path(folder).lexically_normal());
  }
  return folders;
}

}  // namespace

std::optional<ElfFile> read_elf(const Host& host, const Path& path) {
  if (host.read(path, SELFMAG) != ELFMAG) return std::nullopt;
  std::ifstream file(host.locate(path), std::ios::binary);
  const auto header = read_at<Elf64_Ehdr>(file, 0, 1)[0];
  ElfFile elf{.is_native = header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == kMachine};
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
  const Path origin = path.parent_path();
  elf.soname = text_of(DT_SONAME);
  elf.runpath = folders_of(text_of(DT_RUNPATH), origin);
  if (!entries.contains(DT_RUNPATH)) elf.rpath = folders_of(text_of(DT_RPATH), origin);
  return elf;
}

void SearchOrder::add_preloads() {
  const std::string listed = host_.variable("LD_PRELOAD").value_or("") + " " +
                             host_.read("/etc/ld.so.preload").value_or("");
  for (const std::string& path : split_at(listed, ": \n")) {
    // It answers to its soname, whatever the file is called.
    if (const auto elf = read_elf(host_, path))
      candidates_.push_back({elf->soname, path, "LD_PRELOAD"});
  }
}

void SearchOrder::add_folders(const std::vector<Path>& folders, const std::string& source,
                              bool on_path) {
  for (const Path& folder : folders) {
    for (const Path& file : host_.list(folder, "lib"))
      candidates_.push_back({file.filename(), file, source, on_path});
  }
}

// After the magic come the number of entries and, from byte 48, entries of 24 bytes: flags, then
// the offsets of a name and a path, counted from the magic. An older table may stand before it.
void SearchOrder::add_cache() {
  const std::string file = host_.read("/etc/ld.so.cache", 16 << 20).value_or("");
  const std::size_t start = file.find("glibc-ld.so.cache1.1");
  if (start == std::string::npos || file.size() - start < 48) return;
  const std::string cache = file.substr(start);
  const auto word_at = [&](std::size_t offset) {
    std::uint32_t word = 0;
    std::memcpy(&word, &cache[offset], sizeof word);
    return word;
  };
  for (std::size_t i = 0, entry = 48; i < word_at(20) && entry + 24 <= cache.size();
       ++i, entry += 24) {
    const std::uint32_t name = word_at(entry + 4);
    const std::uint32_t path = word_at(entry + 8);
    if (name < cache.size() && path < cache.size())
      candidates_.push_back({&cache[name], &cache[path], "ld.so.cache"});
  }
}

void SearchOrder::add_system() {
  add_cache();
  add_folders({Path("/lib") / kTriplet, Path("/usr/lib") / kTriplet, "/lib64", "/usr/lib64", "/lib",
               "/usr/lib"},
              "default");
}

}  // namespace surefit::doctor
