#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/errors.h"

namespace surefit {

/// Whether two names are equal but for case and underscores, as "he_normal" and "HeNormal" are.
bool same_name(std::string_view a, std::string_view b);

/// `stem` on the first call, then "stem_1", "stem_2" and so on.
std::string unique_name(std::string_view stem);

/// As Keras names a layer after its class: "my_layer" for "MyLayer".
std::string snake_case(std::string_view name);

/// A row of a table of things that Keras knows by name.
template <class Value>
struct Named {
  std::string_view name;
  Value value;
  std::string_view alias{};
};

/// The row with this name or alias. The error calls the rows `kind` and lists them.
template <class Value>
const Named<Value>& look_up(std::string_view kind, std::string_view name,
                            std::span<const Named<Value>> table) {
  std::string known;
  for (const Named<Value>& row : table) {
    if (same_name(name, row.name) || (!row.alias.empty() && same_name(name, row.alias))) return row;
    known.append(known.empty() ? "" : ", ").append(row.name);
  }
  fail("unknown {} \"{}\": expected one of {}", kind, name, known);
}

}  // namespace surefit
