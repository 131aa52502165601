#pragma once

// The files that make_files.py wrote with transformers.

#include <filesystem>
#include <string>
#include <vector>

#include "support/process.h"

namespace surefit::testing {

inline const std::string kFiles = "tests/pretrained/files/";
inline const std::string kTiny = kFiles + "tiny";
inline const std::string kReviews = kFiles + "reviews.csv";

inline Json expected(const char* key) {
  return Json::parse(read_file(kFiles + "expected.json"), "expected")[key];
}

template <class T>
std::vector<T> list_of(const Json& list) {
  std::vector<T> values;
  for (const Json& item : list.items()) values.push_back(item.as<T>());
  return values;
}

inline std::string replaced(std::string text, const std::string& old, const std::string& with) {
  return text.replace(text.find(old), old.size(), with);
}

/// A copy of the tiny folder to spoil.
class TinyCopy : public ScratchFolder {
 public:
  TinyCopy() { std::filesystem::copy(kTiny, path()); }

  void edit(const std::string& name, const std::string& old, const std::string& with) const {
    write(name, replaced(read_file(path() + "/" + name), old, with));
  }
  void remove(const std::string& name) const { std::filesystem::remove(path() + "/" + name); }
  /// As a model that was only pre-trained.
  void drop_head() const { edit("config.json", "ForSequenceClassification", "ForMaskedLM"); }
};

}  // namespace surefit::testing
