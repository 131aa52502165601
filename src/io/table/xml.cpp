#include "io/table/xml.h"

#include <expat.h>

#include <exception>
#include <new>

namespace surefit {
namespace {

constexpr int kMaxXmlDepth = 128;
constexpr std::uint64_t kMaxBytesBetweenTags = 16 << 20;

std::string_view local_name(std::string_view name) { return name.substr(name.find(':') + 1); }

struct XmlEvents {
  InputStream& stream;
  XML_Parser parser;
  const std::function<void(const XmlElement&)>& on_start;
  const std::function<void(std::string_view, std::string_view)>& on_end;
  std::string text{};
  int depth = 0;
  std::uint64_t last_tag = 0;
  std::exception_ptr error{};

  // No exception may pass through the library.
  template <class Handle>
  static void handle(void* data, const Handle& action) {
    XmlEvents& events = *static_cast<XmlEvents*>(data);
    try {
      if (!events.error) action(events);
    } catch (const std::exception&) {
      events.error = std::current_exception();
      XML_StopParser(events.parser, XML_FALSE);
    }
  }

  static void start(void* data, const char* name, const char** attributes) {
    handle(data, [&](XmlEvents& self) {
      if (++self.depth > kMaxXmlDepth)
        fail("{}: nested more than {} levels deep, the limit", self.stream.name(), kMaxXmlDepth);
      self.text.clear();
      self.last_tag = self.stream.offset();
      self.on_start({local_name(name), attributes});
    });
  }

  static void end(void* data, const char* name) {
    handle(data, [&](XmlEvents& self) {
      --self.depth;
      if (self.on_end) self.on_end(local_name(name), self.text);
      self.text.clear();
    });
  }

  static void characters(void* data, const char* bytes, int size) {
    handle(data, [&](XmlEvents& self) { self.text.append(bytes, size); });
  }

  static void doctype(void* data, const char* /*name*/, const char* /*system*/, const char* /*id*/,
                      int /*has_subset*/) {
    handle(data,
           [](XmlEvents& self) { fail("{}: expected XML without a DTD", self.stream.name()); });
  }
};

}  // namespace

std::string_view XmlElement::operator[](std::string_view attribute) const {
  for (const char* const* pair = attributes; *pair != nullptr; pair += 2) {
    if (local_name(pair[0]) == attribute) return pair[1];
  }
  return {};
}

void read_xml(InputStream& stream, const std::function<void(const XmlElement&)>& on_start,
              const std::function<void(std::string_view, std::string_view)>& on_end) {
  const std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> owner(XML_ParserCreate(nullptr),
                                                                      XML_ParserFree);
  XML_Parser parser = owner.get();
  if (parser == nullptr) throw std::bad_alloc();
  XmlEvents events{stream, parser, on_start, on_end};
  XML_SetUserData(parser, &events);
  XML_SetElementHandler(parser, XmlEvents::start, XmlEvents::end);
  XML_SetCharacterDataHandler(parser, XmlEvents::characters);
  XML_SetStartDoctypeDeclHandler(parser, XmlEvents::doctype);

  std::string piece(std::size_t{256} << 10, '\0');
  for (bool is_last = false; !is_last;) {
    const std::size_t size = stream.read_up_to(piece.data(), piece.size());
    is_last = size < piece.size();
    const XML_Status status =
        XML_Parse(parser, piece.data(), static_cast<int>(size), is_last ? 1 : 0);
    if (events.error) std::rethrow_exception(events.error);
    if (status != XML_STATUS_OK) {
      fail("{}: line {}: the XML is damaged ({})", stream.name(), XML_GetCurrentLineNumber(parser),
           XML_ErrorString(XML_GetErrorCode(parser)));
    }
    if (stream.offset() - events.last_tag > kMaxBytesBetweenTags) {
      fail("{}: a text or a tag is longer than {} MiB, the limit", stream.name(),
           kMaxBytesBetweenTags >> 20);
    }
  }
}

}  // namespace surefit
