#pragma once

// Checked reading, and writing, of JSON. The parser is slow to compile, so only json.cpp sees it.

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/errors.h"

namespace surefit {

constexpr std::size_t kMaxJsonBytes = std::size_t{16} << 20;
constexpr std::size_t kMaxJsonDepth = 128;

/// A value in a JSON document. It knows its path, such as `config.layers[2].config.units`, and
/// every error names the document and that path.
///
/// The document remembers which keys were asked for in each object, so that `refuse_unread_keys`
/// finds whatever a reader would otherwise have ignored. A key set to null counts as left out.
class Json {
 public:
  /// `name` is how errors refer to the document. Refuses repeated keys and deep nesting.
  static Json parse(std::string_view text, const std::string& name);

  bool is_null() const;
  bool is_bool() const;
  bool is_string() const;
  bool is_list() const;
  bool is_object() const;
  /// Null, or a list or an object with nothing in it.
  bool is_empty() const;

  /// The value as bool, int, int64_t, uint64_t, double or std::string.
  template <class T>
  T as() const;
  std::vector<Json> items() const;
  /// An object's keys, sorted.
  std::vector<std::string> keys() const;

  /// A member that must be there.
  Json operator[](std::string_view key) const;
  /// Returns the member, or null if it is left out. Every member of null is null too, so defaults
  /// apply inside an object that is left out.
  Json member(std::string_view key) const;
  /// Whether the key is there, even if it is null: for options whose None is not their default.
  bool has(std::string_view key) const;
  std::optional<Json> find(std::string_view key) const;
  /// Overwrites `field`, which holds the default, if the member is there.
  template <class T>
  void read(std::string_view key, T& field) const {
    if (const auto member = find(key)) field = member->template as<T>();
  }
  template <class T>
  void read(std::string_view key, std::optional<T>& field) const {
    if (const auto member = find(key)) field = member->template as<T>();
  }
  /// For an option that is not implemented: refuses any value but `neutral`, given as JSON text.
  void allow_only(std::string_view key, std::string_view neutral = "null") const;
  /// For members that have no effect on what is being read.
  void ignore(std::initializer_list<std::string_view> keys) const;

  /// Throws if any object that was looked into, in the whole document, has a key never asked for.
  void refuse_unread_keys() const;

  /// The value as it can be shown in a message.
  std::string describe() const;
  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    fail<PlacedError>("{}: {}", location(), fmt::format(format, std::forward<Args>(args)...));
  }
  /// Runs `action`. If that throws an InputError without a path, this value's path is added to it.
  template <class Action>
  auto blame(const Action& action) const {
    try {
      return action();
    } catch (const PlacedError&) {
      throw;
    } catch (const InputError& error) {
      refuse("{}", error.what());
    }
  }

 private:
  struct PlacedError : InputError {
    using InputError::InputError;
  };
  struct Document;
  struct Node;
  explicit Json(Node node);
  std::string location() const;

  std::shared_ptr<const Node> node_;
};

// Writing. Each function returns JSON text, and takes its members as JSON text.

/// Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);
/// JSON has no NaN or infinity: they become null.
std::string json_number(double number);
std::string json_list(const std::vector<std::string>& items);
std::string json_strings(std::vector<std::string> texts);
using JsonMembers = std::vector<std::pair<std::string, std::string>>;
std::string json_object(const JsonMembers& members);
/// An object with a line for each member, for a file that people read.
std::string json_lines(const JsonMembers& members);

}  // namespace surefit
