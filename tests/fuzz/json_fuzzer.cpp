// Text in UTF-8 or UTF-16, and JSON with its limits, as model files are read.
// Seeds: examples/*.json tests/images/files/utf16.json

#include "io/json.h"
#include "io/text.h"
#include "support.h"

namespace surefit::fuzzing {
namespace {

void walk(const Json& value) {
  value.describe();
  if (value.is_list()) {
    for (const Json& item : value.items()) walk(item);
  } else if (value.is_object()) {
    for (const std::string& key : value.keys()) walk(value.member(key));
  } else if (!value.is_string() && !value.is_null() && !value.is_bool()) {
    value.as<double>();
    if (value.describe().size() > 4) value.as<int>();
  }
}

}  // namespace

void try_input(std::string_view bytes) {
  const Json root = Json::parse(read_text(write_file("model.json", bytes), kMaxJsonBytes), "model");
  walk(root);
  root.refuse_unread_keys();
}

}  // namespace surefit::fuzzing
