#pragma once

// An operation's arguments other than tensors. Each operation has a struct for them, whose `list`
// names its fields, so that graphs can be printed and compared without knowing the operation.

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "core/shape.h"

namespace surefit {

/// These append bytes that are equal exactly when the arguments are, for use as a map's key.
void append_key(std::string& key, const TensorType& type);
void append_key(std::string& key, std::int64_t number);

/// Writes the fields of a struct of attributes, either for people to read or as a key.
class AttrWriter {
 public:
  enum class Form : std::uint8_t { Text, Key };

  AttrWriter(std::string& out, Form form) : out_(out), form_(form) {}

  Form form() const { return form_; }
  void operator()(std::string_view name, const Ints& list);
  void operator()(std::string_view name, double number);
  void operator()(std::string_view name, DType dtype);
  void operator()(std::string_view name, const std::string& text);
  template <class T>
  requires std::integral<T> || std::is_enum_v<T>
  void operator()(std::string_view name, T number) {
    write_integer(name, static_cast<std::int64_t>(number));
  }

 private:
  void write_integer(std::string_view name, std::int64_t number);

  std::string& out_;
  Form form_;
};

template <class T>
concept Attributes = requires(const T& attributes, AttrWriter& writer) {
  attributes.list(writer);
};

/// Holds one struct of attributes of any type, or none. Copies share it.
class Attrs {
 public:
  Attrs() = default;
  template <Attributes T>
  Attrs(T attributes)  // NOLINT(*-explicit-*): an operation is invoked with the struct itself.
      : value_(std::make_shared<const T>(std::move(attributes))), type_(&kTypeOf<T>) {}

  bool empty() const { return type_ == nullptr; }
  /// Null if it holds another type.
  template <Attributes T>
  const T* find() const {
    return type_ == &kTypeOf<T> ? static_cast<const T*>(value_.get()) : nullptr;
  }
  /// Throws if it holds another type.
  template <Attributes T>
  const T& as() const {
    if (type_ != &kTypeOf<T>) fail_as(typeid(T).name());
    return *static_cast<const T*>(value_.get());
  }

  void write(AttrWriter writer) const;

 private:
  struct Type {
    void (*list)(const void* value, AttrWriter& writer);
  };
  template <class T>
  static constexpr Type kTypeOf{
      [](const void* value, AttrWriter& writer) { static_cast<const T*>(value)->list(writer); }};

  [[noreturn]] static void fail_as(std::string_view wanted);

  std::shared_ptr<const void> value_;
  const Type* type_ = nullptr;
};

void append_key(std::string& key, const Attrs& attrs);
/// Such as ", axes=[0, 2]".
std::string to_string(const Attrs& attrs);

// The attributes of the operations that the compiler understands by their kind.

/// The shape of the result: of a reshape, a broadcast or a random draw.
struct ShapeAttrs {
  Shape shape;

  void list(AttrWriter& write) const { write("shape", shape); }
};

/// The whole type of a result that has no input.
struct TypeAttrs {
  TensorType type;

  void list(AttrWriter& write) const {
    write("shape", type.shape);
    write("dtype", type.dtype);
  }
};

struct CastAttrs {
  DType dtype;

  void list(AttrWriter& write) const { write("dtype", dtype); }
};

/// Axis i of the result is axis `order[i]` of the operand.
struct TransposeAttrs {
  Ints order;

  void list(AttrWriter& write) const { write("order", order); }
};

/// A slice or a pad. Along each axis, the smaller tensor lies in the larger one from `starts` on,
/// at every `steps`-th position.
struct SliceAttrs {
  Shape shape;  ///< Of the result.
  Ints starts;
  Ints steps;

  void list(AttrWriter& write) const {
    write("shape", shape);
    write("starts", starts);
    write("steps", steps);
  }
};

/// The one axis along which an operation works, counted from 0.
struct AxisAttrs {
  int axis;

  void list(AttrWriter& write) const { write("axis", axis); }
};

/// The axes that a reduction drops, in rising order.
struct ReduceAttrs {
  Ints axes;

  void list(AttrWriter& write) const { write("axes", axes); }
};

}  // namespace surefit
