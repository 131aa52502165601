#include "ir/attrs.h"

#include <bit>

#include "core/errors.h"

namespace surefit {
namespace {

void append_list(std::string& key, const Ints& list) {
  append_key(key, static_cast<std::int64_t>(list.size()));
  for (const std::int64_t number : list) append_key(key, number);
}

}  // namespace

void append_key(std::string& key, std::int64_t number) {
  key.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void append_key(std::string& key, const TensorType& type) {
  append_list(key, type.shape);
  key.push_back(static_cast<char>(type.dtype));
}

void AttrWriter::operator()(std::string_view name, const Ints& list) {
  if (form_ == Form::Key) return append_list(out_, list);
  out_ += fmt::format(", {}={}", name, to_string(list));
}

void AttrWriter::operator()(std::string_view name, double number) {
  if (form_ == Form::Key) return append_key(out_, std::bit_cast<std::int64_t>(number));
  out_ += fmt::format(", {}={:g}", name, number);
}

void AttrWriter::operator()(std::string_view name, DType dtype) {
  if (form_ == Form::Key) return out_.push_back(static_cast<char>(dtype));
  out_ += fmt::format(", {}={}", name, to_string(dtype));
}

void AttrWriter::operator()(std::string_view name, const std::string& text) {
  if (form_ == Form::Text) {
    out_ += fmt::format(", {}={}", name, text);
    return;
  }
  append_key(out_, static_cast<std::int64_t>(text.size()));
  out_ += text;
}

void AttrWriter::write_integer(std::string_view name, std::int64_t number) {
  if (form_ == Form::Key) return append_key(out_, number);
  out_ += fmt::format(", {}={}", name, number);
}

void Attrs::write(AttrWriter writer) const {
  if (type_ != nullptr) type_->list(value_.get(), writer);
}

void Attrs::fail_as(std::string_view wanted) {
  fail<Error>("internal error: an operation's attributes are not of the type {}", wanted);
}

void append_key(std::string& key, const Attrs& attrs) { attrs.write({key, AttrWriter::Form::Key}); }

std::string to_string(const Attrs& attrs) {
  std::string text;
  attrs.write({text, AttrWriter::Form::Text});
  return text;
}

}  // namespace surefit
