#include "io/json.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "io/stream.h"

namespace surefit {
namespace {

using Value = nlohmann::json;

template <class Strings>
std::string joined(const Strings& parts) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : ", ") + part;
  return text;
}

std::string member_path(const std::string& parent, std::string_view key) {
  return fmt::format("{}{}{}", parent, parent.empty() ? "" : ".", printable(key));
}

// A pass before the values are built. It places syntax errors, bounds the nesting, and refuses a
// repeated key, of which the parser would silently keep the last.
class SyntaxCheck final : public Value::json_sax_t {
 public:
  SyntaxCheck(std::string_view text, std::string_view name) : text_(text), name_(name) {}

  bool null() override { return value(); }
  bool boolean(bool) override { return value(); }
  bool number_integer(number_integer_t) override { return value(); }
  bool number_unsigned(number_unsigned_t) override { return value(); }
  bool number_float(number_float_t, const string_t&) override { return value(); }
  bool string(string_t&) override { return value(); }
  bool binary(binary_t&) override { return value(); }
  bool start_object(std::size_t) override { return open(); }
  bool start_array(std::size_t) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& key) override {
    levels_.back().key = key;
    if (!levels_.back().keys.insert(key).second) {
      fail("{}: {}: this key appears twice; keep one", name_, path());
    }
    return true;
  }

  bool parse_error(std::size_t position, const std::string&, const Value::exception& e) override {
    // Newer versions of the library speak to the programmer here.
    if (text_.empty()) refuse_at(0, "unexpected end of input");
    // The library's message is "[id] parse error at ...: syntax error while parsing X - reason".
    std::string_view reason = e.what();
    const std::size_t dash = reason.find(" - ");
    reason.remove_prefix(dash != std::string_view::npos ? dash + 3 : reason.find("] ") + 2);
    refuse_at(position == 0 ? 0 : position - 1, printable(reason, 200));
  }

  [[noreturn]] void refuse_at(std::size_t offset, std::string_view reason) const {
    const std::string_view before = text_.substr(0, offset);
    const std::string_view line = before.substr(before.rfind('\n') + 1);
    const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
    fail("{}: line {}, column {}: not valid JSON: {}", name_,
         std::count(before.begin(), before.end(), '\n') + 1,
         std::count_if(line.begin(), line.end(), starts_character) + 1, reason);
  }

 private:
  struct Level {
    std::set<std::string> keys;  // Empty in a list.
    std::string key;
    std::int64_t index = -1;
  };

  bool value() {
    if (!levels_.empty()) ++levels_.back().index;
    return true;
  }
  bool open() {
    if (levels_.size() == kMaxJsonDepth) {
      fail("{}: nested too deeply: expected at most {} levels", name_, kMaxJsonDepth);
    }
    value();
    levels_.emplace_back();
    return true;
  }
  bool close() {
    levels_.pop_back();
    return true;
  }
  std::string path() const {
    std::string text;
    for (const Level& level : levels_) {
      text = level.keys.empty() ? fmt::format("{}[{}]", text, level.index)
                                : member_path(text, level.key);
    }
    return text;
  }

  std::string_view text_;
  std::string_view name_;
  std::vector<Level> levels_;
};

template <class Integer>
std::optional<Integer> exact_integer(const Value& value) {
  const auto narrow = [](auto wide) {
    return std::in_range<Integer>(wide) ? std::optional(static_cast<Integer>(wide)) : std::nullopt;
  };
  if (value.is_number_unsigned()) return narrow(value.get<std::uint64_t>());
  if (value.is_number_integer()) return narrow(value.get<std::int64_t>());
  if (!value.is_number()) return std::nullopt;
  // Some tools write every number with a fraction, as in 128.0.
  const auto real = value.get<double>();
  if (real != std::trunc(real) || std::abs(real) > 0x1p53) return std::nullopt;
  return narrow(static_cast<std::int64_t>(real));
}

}  // namespace

struct Json::Document {
  struct Visit {
    const Value* object;
    std::string path;
    std::set<std::string> asked;
  };

  std::string name;
  Value root;
  std::vector<Visit> visits;  // In the order in which objects were first looked into.
  std::unordered_map<const Value*, std::size_t> visit_of;
};

struct Json::Node {
  std::shared_ptr<Document> document;
  const Value* value;
  std::string path;
};

Json::Json(Node node) : node_(std::make_shared<const Node>(std::move(node))) {}

Json Json::parse(std::string_view text, const std::string& name) {
  SyntaxCheck check(text, name);
  // The parser would take a zero byte for the end of the text.
  if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos) {
    check.refuse_at(zero, "expected UTF-8 text, got a zero byte");
  }
  Value::sax_parse(text, &check);
  const auto document = std::make_shared<Document>(Document{name, Value::parse(text)});
  return Json({document, &document->root, ""});
}

bool Json::is_null() const { return node_->value->is_null(); }
bool Json::is_bool() const { return node_->value->is_boolean(); }
bool Json::is_string() const { return node_->value->is_string(); }
bool Json::is_list() const { return node_->value->is_array(); }
bool Json::is_empty() const { return node_->value->empty(); }
bool Json::is_object() const { return node_->value->is_object(); }

template <class T>
T Json::as() const {
  const Value& value = *node_->value;
  if constexpr (std::is_same_v<T, bool>) {
    if (!value.is_boolean()) refuse("expected true or false, got {}", describe());
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (!value.is_string()) refuse("expected a string, got {}", describe());
  } else if constexpr (std::is_same_v<T, double>) {
    if (!value.is_number()) refuse("expected a number, got {}", describe());
  } else if (!exact_integer<T>(value)) {
    if (!value.is_number() || value != std::trunc(value.get<double>())) {
      refuse("expected a whole number, got {}", describe());
    }
    refuse("expected a whole number from {} to {}, got {}", std::numeric_limits<T>::min(),
           std::numeric_limits<T>::max(), describe());
  }
  return value.get<T>();
}
template bool Json::as() const;
template int Json::as() const;
template std::int64_t Json::as() const;
template std::uint64_t Json::as() const;
template double Json::as() const;
template std::string Json::as() const;

std::vector<Json> Json::items() const {
  if (!is_list()) refuse("expected a list, got {}", describe());
  std::vector<Json> list;
  for (const Value& item : *node_->value) {
    list.push_back(Json({node_->document, &item, fmt::format("{}[{}]", node_->path, list.size())}));
  }
  return list;
}

std::vector<std::string> Json::keys() const {
  if (!is_object()) refuse("expected an object, got {}", describe());
  std::vector<std::string> list;
  for (const auto& entry : node_->value->items()) list.push_back(entry.key());
  return list;
}

Json Json::member(std::string_view key) const {
  static const Value absent;
  ignore({key});
  const auto entry = node_->value->find(std::string(key));
  return Json({node_->document, entry != node_->value->end() ? &*entry : &absent,
               member_path(node_->path, key)});
}

Json Json::operator[](std::string_view key) const {
  Json found = member(key);
  if (found.is_null()) refuse("expected the key \"{}\", got {}", key, describe());
  return found;
}

std::optional<Json> Json::find(std::string_view key) const {
  Json found = member(key);
  if (found.is_null()) return std::nullopt;
  return found;
}

bool Json::has(std::string_view key) const { return node_->value->contains(std::string(key)); }

void Json::allow_only(std::string_view key, std::string_view neutral) const {
  const auto found = find(key);
  if (found && *found->node_->value != Value::parse(neutral)) {
    found->refuse("{} is not supported: expected {}, got {}", key, neutral, found->describe());
  }
}

void Json::ignore(std::initializer_list<std::string_view> keys) const {
  if (is_null()) return;
  if (!is_object()) refuse("expected an object, got {}", describe());
  Document& document = *node_->document;
  const auto [visit, first] = document.visit_of.emplace(node_->value, document.visits.size());
  if (first) document.visits.push_back({node_->value, node_->path, {}});
  for (const std::string_view key : keys) document.visits[visit->second].asked.emplace(key);
}

void Json::refuse_unread_keys() const {
  for (const Document::Visit& visit : node_->document->visits) {
    for (auto entry = visit.object->begin(); entry != visit.object->end(); ++entry) {
      if (visit.asked.contains(entry.key())) continue;
      Json({node_->document, &*entry, member_path(visit.path, entry.key())})
          .refuse("unknown option \"{}\": expected {}", printable(entry.key()),
                  visit.asked.empty() ? "none" : "one of " + joined(visit.asked));
    }
  }
}

std::string Json::describe() const {
  return is_null() ? "nothing" : printable(node_->value->dump(-1, ' ', true), 100);
}

std::string Json::location() const {
  const std::string& name = node_->document->name;
  return node_->path.empty() ? name : fmt::format("{}: {}", name, node_->path);
}

std::string json_string(std::string_view text) {
  return Value(text).dump(-1, ' ', false, Value::error_handler_t::replace);
}

std::string json_number(double number) { return Value(number).dump(); }

std::string json_list(const std::vector<std::string>& items) { return "[" + joined(items) + "]"; }

std::string json_strings(std::vector<std::string> texts) {
  for (std::string& text : texts) text = json_string(text);
  return json_list(texts);
}

std::string json_object(const JsonMembers& members) {
  std::vector<std::string> entries;
  entries.reserve(members.size());
  for (const auto& [key, text] : members) entries.push_back(json_string(key) + ": " + text);
  return "{" + joined(entries) + "}";
}

std::string json_lines(const JsonMembers& members) {
  std::string lines;
  for (const auto& [key, text] : members)
    lines += fmt::format("{}\n  {}: {}", lines.empty() ? "" : ",", json_string(key), text);
  return "{" + lines + "\n}\n";
}

}  // namespace surefit
