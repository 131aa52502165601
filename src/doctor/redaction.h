#pragma once

// What a shared snapshot must not show, whoever it belongs to.

#include <map>
#include <string>
#include <string_view>

namespace surefit::doctor {

/// Whether a variable or a flag of this name holds a password, a token or a person's name.
bool names_secret(const std::string& name);

/// Any folder may be named after a person, and any part of an address may be a token. So this keeps
/// only the names that software gives its folders. One folder gets the same number in every text,
/// which lets the rules compare paths as before.
class Redactor {
 public:
  /// Without credentials, the values of secret flags, and other names in paths and addresses.
  std::string redact(std::string_view text);

 private:
  // Each of these takes its part off the front of `rest`, and returns what stands for it.
  std::string take_url(std::string_view& rest);
  std::string take_path(std::string_view& rest);
  std::string take_word(std::string_view& rest, char before);

  std::string stand_in(std::string_view name);

  std::map<std::string, std::size_t, std::less<>> numbers_;
};

}  // namespace surefit::doctor
