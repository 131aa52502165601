#include <cmath>

#include "doctor/snapshot_fields.h"
#include "doctor/snapshot_file.h"
#include "doctor/wording.h"
#include "io/json.h"

namespace surefit::doctor {
namespace {

// Each `written` gives JSON text, or nothing for a fact that is unknown.

std::string block(const Words& lines, char open, char close) {
  if (lines.empty()) return "";
  const std::string line = join(lines);
  if (line.size() < 80 && line.find('\n') == std::string::npos) return open + line + close;
  std::string text(1, open);
  for (const char c : "\n" + join(lines, ",\n")) text += c == '\n' ? "\n  " : std::string(1, c);
  return text + '\n' + close;
}

void add_member(Words& lines, std::string_view key, const std::string& value) {
  if (!value.empty()) lines.push_back(json_string(key) + ": " + value);
}

std::string written(std::string& text) { return json_string(text); }
std::string written(bool& flag) { return flag ? "true" : "false"; }
std::string written(double& number) {
  return std::isfinite(number) ? fmt::format("{}", number) : "";
}
template <class T>
std::string written(T& record);

template <class T>
std::string written(std::vector<T>& items) {
  Words lines;
  for (T& item : items) {
    const std::string text = written(item);
    lines.push_back(text.empty() ? "{}" : text);
  }
  return block(lines, '[', ']');
}

template <class T>
std::string written(std::map<std::string, T>& members) {
  Words lines;
  for (auto& [key, value] : members) add_member(lines, key, written(value));
  return block(lines, '{', '}');
}

template <class T>
std::string written(std::optional<T>& fact) {
  if (!fact) return "";
  const std::string text = written(*fact);
  return std::is_same_v<T, Words> && text.empty() ? "[]" : text;
}

template <class T>
std::string written(T& record) {
  Words lines;
  if (std::is_same_v<T, Snapshot>) {
    add_member(lines, kSnapshotVersionKey, std::to_string(kSnapshotVersion));
  }
  fields(record,
         [&](std::string_view name, auto& fact) { add_member(lines, name, written(fact)); });
  return block(lines, '{', '}');
}

}  // namespace

std::string snapshot_json(Snapshot snapshot) { return written(snapshot) + "\n"; }

}  // namespace surefit::doctor
