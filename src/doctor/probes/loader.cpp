#include "doctor/probes/loader.h"

#include <cstring>

#include "core/os/elf.h"

namespace surefit::doctor {
namespace {

#if defined(__aarch64__)
constexpr const char* kTriplet = "aarch64-linux-gnu";
#else
constexpr const char* kTriplet = "x86_64-linux-gnu";
#endif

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
  const std::optional<os::DynamicSection> section = os::read_dynamic_section(host.locate(path));
  if (!section) return std::nullopt;
  const Path origin = path.parent_path();
  return ElfFile{.is_native = section->is_native,
                 .needed = section->needed,
                 .soname = section->soname,
                 .rpath = folders_of(section->rpath, origin),
                 .runpath = folders_of(section->runpath, origin)};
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
