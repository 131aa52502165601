#pragma once

// XML as events, through Expat.

#include <functional>
#include <string_view>

#include "io/stream.h"

namespace surefit {

/// An element's start. Names are without their namespace's prefix.
struct XmlElement {
  std::string_view name;
  const char* const* attributes;  ///< Names and values in turn, and then null.

  /// Empty if there is no such attribute.
  std::string_view operator[](std::string_view attribute) const;
};

/// `on_end` gets the name of an element, and the text since the last tag. Throws if the XML is
/// malformed, has a DTD, or is beyond the limits on nesting and on the length of a text or a tag.
void read_xml(InputStream& stream, const std::function<void(const XmlElement&)>& on_start,
              const std::function<void(std::string_view name, std::string_view text)>& on_end = {});

}  // namespace surefit
