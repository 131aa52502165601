#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "doctor/snapshot_fields.h"
#include "doctor/snapshot_file.h"
#include "doctor/wording.h"
#include "io/json.h"
#include "io/stream.h"
#include "io/text.h"

namespace surefit::doctor {
namespace {

constexpr std::size_t kMaxIgnoredFacts = 20;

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

Number number_of(const Json& json) {
  if (!json.is_string()) return {};
  const auto text = json.as<std::string>();
  const char* const last = text.data() + text.size();
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), last, number);
  const bool valid = error == std::errc() && end == last && std::isfinite(number) && number >= 0;
  return valid ? Number(number) : Number();
}

/// Reads facts by their types. Each `read` returns whether the value was of the type.
class FactReader {
 public:
  static Snapshot snapshot_of(const Json& json) {
    Snapshot snapshot;
    FactReader reader;
    reader.read(json, "", snapshot);
    snapshot.ignored = std::move(reader.ignored_);
    return snapshot;
  }

 private:
  using Path = const std::string&;

  void ignore(Path path, std::string problem, std::string remedy) {
    if (ignored_.size() == kMaxIgnoredFacts) return;
    ignored_.push_back({printable(path, 200), std::move(problem), std::move(remedy)});
  }

  bool expect(bool holds, Path path, const char* type) {
    if (!holds) ignore(path, "has a value of the wrong type", fmt::format("give {}", type));
    return holds;
  }

  bool read(const Json& json, Path path, std::string& text) {
    if (json.is_string()) text = json.as<std::string>().substr(0, kMaxFactBytes);
    return expect(json.is_string(), path, "a text");
  }

  bool read(const Json& json, Path path, bool& flag) {
    if (json.is_bool()) flag = json.as<bool>();
    return expect(json.is_bool(), path, "true or false");
  }

  bool read(const Json& json, Path path, double& number) {
    const bool is_size = path.ends_with("_gb");
    Number given = number_of(json);
    if (!given && is_size && json.is_string()) given = size_in_gb(json.as<std::string>());
    number = given.value_or(0);
    return expect(
        given.has_value(), path,
        is_size ? "a number of GiB, or a size such as \"512 MiB\"" : "a number from 0 up");
  }

  template <class T>
  bool read(const Json& json, Path path, std::optional<T>& fact) {
    if (T value{}; read(json, path, value)) fact = std::move(value);
    return fact.has_value();
  }

  template <class T>
  bool read(const Json& json, Path path, std::vector<T>& list) {
    if (!expect(json.is_list(), path, "a list")) return false;
    std::size_t place = 0;
    for (const Json& item : items(json)) {
      const std::string item_path = fmt::format("{}[{}]", path, place++);
      if (T value{}; !item.is_null() && read(item, item_path, value)) {
        list.push_back(std::move(value));
      }
    }
    return true;
  }

  template <class T>
  bool read(const Json& json, Path path, std::map<std::string, T>& members) {
    if (!expect(json.is_object(), path, "an object")) return false;
    for (const std::string& key : keys(json)) {
      const auto member = json.find(key);
      if (T value{}; member && read(*member, fmt::format("{}.{}", path, key), value)) {
        members[key] = std::move(value);
      }
    }
    return true;
  }

  template <class Record>
  bool read(const Json& json, Path path, Record& record) {
    if constexpr (std::is_same_v<Record, Workload>) {
      if (json.is_string()) return read(json, path, record.description);
    }
    if (!expect(json.is_object(), path, "an object")) return false;
    const std::string prefix = path.empty() ? "" : path + ".";
    Words names;
    fields(record, [&](const char* name, auto& fact) {
      names.emplace_back(name);
      if (const auto member = json.find(name)) read(*member, prefix + name, fact);
    });
    for (const std::string& key : keys(json)) {
      if (std::ranges::count(names, key) > 0 || prefix + key == kSnapshotVersionKey) continue;
      ignore(prefix + key, "is not a name that snapshots have", "use one of " + join(names));
    }
    read_absences(json, record);
    return true;
  }

  // The two places where an empty value is a fact, and does not mean "unknown".
  static void read_absences(const Json&, auto&) {}
  static void read_absences(const Json& json, Package& package) {
    if (!package.gpu_build && json.has("cuda") && !json.find("cuda")) package.gpu_build = false;
  }
  static void read_absences(const Json& json, Snapshot& snapshot) {
    const Json gpus = json.member("gpus");
    if (!snapshot.gpu_count && gpus.is_list() && gpus.is_empty()) snapshot.gpu_count = 0;
  }

  std::vector<IgnoredFact> ignored_;
};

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
  return FactReader::snapshot_of(facts);
}

Snapshot read_snapshot(const std::string& path) {
  return parse_snapshot(read_text(path, kMaxSnapshotBytes), path);
}

}  // namespace surefit::doctor
