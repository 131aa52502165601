#include <algorithm>
#include <charconv>
#include <cmath>

#include "doctor/snapshot_fields.h"
#include "doctor/snapshot_file.h"
#include "doctor/wording.h"
#include "io/json.h"
#include "io/text.h"

namespace surefit::doctor {
namespace {

template <class T>
concept Record = requires(T& record) {
  fields(record, [](const char*, auto&) {});
};

// Valid JSON with its numbers as strings, so that the version 2.10 does not become 2.1.
std::string with_numbers_quoted(std::string_view json) {
  std::string quoted;
  for (std::size_t i = 0; i < json.size();) {
    std::size_t end = i + 1;
    const bool number = json[i] == '-' || (json[i] >= '0' && json[i] <= '9');
    if (number) {
      end = std::min(json.size(), json.find_first_not_of("0123456789+-.eE", i));
    } else if (json[i] == '"') {
      while (end < json.size() && json[end] != '"') end += json[end] == '\\' ? 2 : 1;
      ++end;
    }
    if (number) quoted += '"';
    quoted += json.substr(i, end - i);
    if (number) quoted += '"';
    i = end;
  }
  return quoted;
}

template <class Item>
std::vector<Item> limited(const Json& json, std::vector<Item> all) {
  if (all.size() > kMaxSnapshotItems) {
    json.refuse("expected at most {} entries, got {}", kMaxSnapshotItems, all.size());
  }
  return all;
}
std::vector<Json> items(const Json& json) { return limited(json, json.items()); }
Words keys(const Json& json) { return limited(json, json.keys()); }

// Finds "pcie_width" under that key, or as "width" within "pcie".
std::optional<Json> find(const Json& object, std::string_view key) {
  if (!object.is_object()) return {};
  if (auto found = object.find(key)) return found;
  const std::size_t cut = key.find('_');
  if (cut == std::string_view::npos) return {};
  return find(object.member(key.substr(0, cut)), key.substr(cut + 1));
}

Text text_of(const Json& json) {
  return json.is_string() ? Text(json.as<std::string>().substr(0, kMaxFactBytes)) : Text();
}

Text text_of(const Json& object, std::string_view key) {
  const auto found = find(object, key);
  return found ? text_of(*found) : Text();
}

Flag flag_of(const Json& json) {
  if (json.is_bool()) return json.as<bool>();
  if (json.is_list()) return !json.is_empty();
  const Text text = text_of(json);
  if (says(text,
           R"(^ *(false|no|not|none|off|0|disabled|absent|missing|fail(s|ed)?|inactive)\b)")) {
    return false;
  }
  if (says(text, R"(^ *(true|yes|on|[1-9][0-9]*|enabled|present|loaded|ok|works|active|all)\b)")) {
    return true;
  }
  return {};
}

// The number in a text that has just one: "x16", "95%", "WSL2".
Number number_of(const Json& json) {
  const Text digits =
      capture(text_of(json), R"(^[^0-9-]*(-?[0-9]+(\.[0-9]+)?(e[+-]?[0-9]+)?)[^0-9]*$)");
  double number = 0;
  if (!digits) return {};
  const auto result = std::from_chars(digits->data(), digits->data() + digits->size(), number);
  return result.ec == std::errc() && number >= 0 ? Number(number) : Number();
}

void read(const Json& json, Text& text) {
  if (!text) text = text_of(json);
}
void read(const Json& json, Flag& flag) {
  if (!flag) flag = flag_of(json);
}
void read(const Json& json, Number& number) {
  if (!number) number = number_of(json);
}

void read(const Json& json, Words& words) {
  if (!words.empty()) return;
  if (json.is_object()) {
    for (const std::string& key : keys(json)) {
      if (flag_of(json.member(key)) == true) words.push_back(key);
    }
    return;
  }
  for (const Json& item : json.is_list() ? items(json) : std::vector{json}) {
    if (const Text text = text_of(item)) words.push_back(*text);
  }
}

void read(const Json& json, std::optional<Words>& words) {
  if (json.is_list() || json.is_string()) read(json, words.emplace());
}

void read(const Json& json, std::vector<double>& numbers) {
  if (!json.is_list()) return;
  for (const Json& item : items(json)) {
    if (const Number number = number_of(item)) numbers.push_back(*number);
  }
}

void read(const Json& json, std::map<std::string, bool>& flags) {
  const auto set = [&](std::string name, bool value) {
    std::replace(name.begin(), name.end(), '-', '_');
    std::replace(name.begin(), name.end(), '.', '_');
    flags[lower(name)] = value;
  };
  if (json.is_object()) {
    for (const std::string& key : keys(json)) {
      if (const Flag flag = flag_of(json.member(key))) set(key, *flag);
    }
    return;
  }
  Words words;
  read(json, words);
  for (const std::string& word : split(join(words), " ,")) set(word, true);
}

void read(const Json& json, std::map<std::string, std::string>& variables) {
  if (!json.is_object()) return;
  for (const std::string& key : keys(json)) {
    const Json value = json.member(key);
    Words parts;
    read(value, parts);
    if (value.is_bool()) parts = {value.as<bool>() ? "true" : "false"};
    if (parts.empty() || says(parts[0], R"(^[<(]?(unset|not set)[>)]?$)")) continue;
    variables[key] = join(parts, key.ends_with("PATH") ? ":" : ",");
  }
}

template <Record T>
void read(const Json& json, T& record);
template <Record T>
void read(const Json& json, std::vector<T>& records);

void read_size(const Json& object, const std::string& key, Number& size) {
  const std::string stem = key.ends_with("_gb") ? key.substr(0, key.size() - 3) : key;
  static const std::vector<std::pair<std::string, double>> units = {
      {"_gb", 1}, {"_gib", 1}, {"_mb", 0x1p-10}, {"_mib", 0x1p-10}, {"_bytes", 0x1p-30}, {"", 0}};
  for (const auto& [suffix, scale] : units) {
    const auto found = size ? std::nullopt : find(object, stem + suffix);
    if (!found) continue;
    if (scale == 0 || says(text_of(*found), "[0-9] ?[kmgt]")) {
      size = size_in_gb(text_of(*found));
    } else if (const Number number = number_of(*found)) {
      size = *number * scale;
    }
  }
}

// A record given as one value: "gpus": ["RTX 3090"], "driver": "550.54", "container": "docker".
template <class T>
void read_short(const Json& json, T& x) {
  const Text text = text_of(json);
  if constexpr (std::is_same_v<T, Package> || std::is_same_v<T, Library>) {
    if (x.name) {
      if (Version::in(text)) x.version = text;
    } else {
      x.name = capture(text, "^ *([^ =]+)");
      x.version = capture(text, "[ =]([0-9][^ ]*)");
    }
    if constexpr (std::is_same_v<T, Library>) {
      if (!x.version) x.present = flag_of(json);
    }
  } else if constexpr (std::is_same_v<T, DeviceNode>) {
    x.present = x.path ? flag_of(json) : Flag();
    if (!x.path) x.path = text;
  } else if constexpr (std::is_same_v<T, Driver>) {
    if (Version::in(text)) x.version = text;
    if (!x.version) x.installed = flag_of(json);
  } else if constexpr (std::is_same_v<T, Container>) {
    if (flag_of(json) != false) x.runtime = json.is_bool() ? "container" : text;
  } else if constexpr (std::is_same_v<T, FabricManager>) {
    x.running = flag_of(json);
  } else if constexpr (std::is_same_v<T, Workload>) {
    x.description = text;
  } else if constexpr (std::is_same_v<T, Gpu> || std::is_same_v<T, Process>) {
    if (!says(text, "^(no|none|false|[0-9]{1,2})$")) x.name = text;
  }
}

// What the table of fields cannot say.
void complete(const Json&, auto&) {}

void complete(const Json& json, Package& package) {
  if (!package.gpu_build && json.has("cuda") &&
      (json.member("cuda").is_null() || flag_of(json["cuda"]) == false ||
       says(package.cuda, "^cpu"))) {
    package.gpu_build = false;
  }
}

void complete(const Json& json, Gpu& gpu) {
  if (gpu.name == "") gpu.name.reset();
  Words pair;
  if (const auto found = json.find("compute_capability")) read(*found, pair);
  if (pair.size() == 2) gpu.compute_capability = join(pair, ".");
  Number used;
  for (const char* key : {"used_memory", "memory_used"}) read_size(json, key, used);
  if (used && gpu.memory_gb && !gpu.free_memory_gb) {
    gpu.free_memory_gb = std::max(0.0, *gpu.memory_gb - *used);
  }
}

void complete(const Json&, Driver& driver) {
  if (says(driver.error, "^[0-9]+$")) driver.error.reset();
}

void complete(const Json& json, Container& container) {
  Number shm;
  read_size(json, "shm_size", shm);
  read_size(json, "shm", shm);
  if (shm && !container.shm_size) container.shm_size = fmt::format("{:.0f} MiB", *shm * 1024);
  for (const char* key : {"cpu_quota_cores", "cpu_quota", "cpu_limit", "cpus"}) {
    if (container.cpu_quota_cores && says(text_of(json, key), "^[0-9]+m$")) {
      *container.cpu_quota_cores /= 1000;  // Kubernetes's thousandths.
      break;
    }
  }
  if (container.throttled_fraction > 1) *container.throttled_fraction /= 100;
}

// Libraries that a report gives as facts of the machine, or of its container.
void add_loose_libraries(const Json& json, std::vector<Library>& libraries) {
  if (!json.is_object()) return;
  for (const std::string name : {"cuda", "cudnn", "nvcc"}) {
    for (const Text& text : {text_of(json, name), text_of(json, name + "_version")}) {
      if (Version::in(text)) libraries.push_back({.name = name, .version = text});
    }
  }
  for (const char* key : {"image", "base_image"}) {
    if (const Text version = capture(text_of(json, key), "nvidia/cuda[a-z]*:([0-9.]+)")) {
      libraries.push_back({.name = "cuda", .version = version});
    }
  }
  for (const std::string& key : keys(json)) {
    if (says(key, "(cuda|forward).compat") && flag_of(json.member(key)) == true) {
      libraries.push_back({.name = "cuda-compat"});
    }
  }
}

void complete(const Json& json, Snapshot& snapshot) {
  const auto flag = [&](const char* key) { return flag_of(json.member(key)); };
  if (!snapshot.wsl && flag("wsl")) snapshot.wsl = flag("wsl") == true ? 2 : 0;
  for (const char* key : {"iommu", "iommu_enabled", "vt_d", "acs", "acs_enabled"}) {
    if (!snapshot.iommu && flag(key)) snapshot.iommu = flag(key) == true ? "enabled" : "disabled";
  }
  if (!snapshot.cpu) snapshot.cpu = text_of(json, "cpu_name");
  if (!snapshot.cpu) snapshot.cpu = text_of(json, "cpu_model");
  if (!snapshot.os) snapshot.os = text_of(json, "os_name");
  if (!snapshot.gpu_count && flag("gpus") == false) snapshot.gpu_count = 0;

  // A list of flags, unlike an object, names all that the CPU has.
  const auto flags = find(json, "cpu_flags");
  if (flags && !flags->is_object() &&
      (snapshot.cpu_flags.contains("sse2") || snapshot.cpu_flags.contains("sse4_2"))) {
    snapshot.cpu_flags.try_emplace("avx", snapshot.cpu_flags.contains("avx2"));
    snapshot.cpu_flags.try_emplace("avx2", false);
  }

  Driver& driver = snapshot.driver;
  if (!driver.version) driver.version = text_of(json, "driver_version");
  for (const char* key : {"cuda_error", "cuinit", "cuinit_error", "error_code", "error"}) {
    const Text text = text_of(json, key);
    if (says(text, "^[0-9]+$")) {
      read(json[key], driver.cuda_error);
    } else if (!driver.error) {
      driver.error = text;
    }
  }
  add_loose_libraries(json, snapshot.libraries);
  add_loose_libraries(json.member("container"), snapshot.libraries);
  for (Package& package : snapshot.packages) {
    for (const char* key : {"tf32", "allow_tf32"}) read(json.member(key), package.tf32);
    read(json.member("threads"), package.threads);
  }
  read(json.member("cpu_quota_cores"), snapshot.container.cpu_quota_cores);
}

template <Record T>
void read(const Json& json, T& record) {
  if (!json.is_object()) return read_short(json, record);
  fields(record, [&]<class Fact>(const char* names, Fact& fact) {
    const Words spellings = split(names, "|");
    for (const std::string& key : spellings) {
      if constexpr (std::is_same_v<Fact, Number>) {
        if (spellings[0].ends_with("_gb")) {
          read_size(json, key, fact);
          continue;
        }
      }
      if (const auto found = find(json, key)) read(*found, fact);
    }
  });
  complete(json, record);
}

template <Record T>
void read(const Json& json, std::vector<T>& records) {
  if (!records.empty()) return;
  constexpr bool by_name = std::is_same_v<T, Package> || std::is_same_v<T, Library>;
  if constexpr (by_name || std::is_same_v<T, DeviceNode>) {
    if (json.is_object() && !json.has("name") && !json.has("path")) {
      for (const std::string& key : keys(json)) {
        T record;
        if constexpr (by_name) {
          record.name = key;
        } else {
          record.path = key;
        }
        read(json.member(key), record);
        records.push_back(std::move(record));
      }
      return;
    }
  }
  for (const Json& item : json.is_list() ? items(json) : std::vector{json}) {
    if (!item.is_object() && !item.is_string()) continue;
    T record;
    read(item, record);
    std::size_t copies = 1;
    if constexpr (std::is_same_v<T, Gpu> || std::is_same_v<T, Process>) {
      if (item.is_string() && !record.name) continue;
      const Number count = item.is_object() ? number_of(item.member("count")) : Number();
      const bool fits = count >= 1 && count <= 16 && records.size() < 64;
      if (fits) copies = static_cast<std::size_t>(count.value_or(1));
    }
    records.insert(records.end(), copies, record);
  }
}

}  // namespace

Snapshot parse_snapshot(std::string_view json, const std::string& name) {
  // Parsed as it stands first, so that an error gives the file's own line and column.
  if (const Json original = Json::parse(json, name); !original.is_object()) {
    original.refuse("expected a snapshot, which is a JSON object, got {}", original.describe());
  }
  const Json root = Json::parse(with_numbers_quoted(json), name);
  const Json facts = root.member("facts").is_object() ? root["facts"] : root;
  const Json version = facts.member(kSnapshotVersionKey);
  if (number_of(version) > kSnapshotVersion) {
    version.refuse("this Surefit reads snapshots up to version {}, got {}; upgrade it",
                   kSnapshotVersion, version.describe());
  }
  Snapshot snapshot;
  read(facts, snapshot);
  return snapshot;
}

Snapshot read_snapshot(const std::string& path) {
  return parse_snapshot(read_text(path, kMaxSnapshotBytes), path);
}

}  // namespace surefit::doctor
