#include "io/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>

#include "core/tensor_impl.h"
#include "io/json.h"
#include "io/stream.h"

namespace surefit {
namespace {

static_assert(std::endian::native == std::endian::little);

using Code = std::pair<std::string_view, DType>;
constexpr auto kCodes = std::to_array<Code>({{"F64", DType::Float64},
                                             {"F32", DType::Float32},
                                             {"F16", DType::Float16},
                                             {"BF16", DType::BFloat16},
                                             {"I64", DType::Int64},
                                             {"I32", DType::Int32},
                                             {"I16", DType::Int16},
                                             {"I8", DType::Int8},
                                             {"U32", DType::UInt32},
                                             {"U16", DType::UInt16},
                                             {"U8", DType::UInt8},
                                             {"BOOL", DType::Bool}});
constexpr const char* kMetadata = "__metadata__";
constexpr std::size_t kSizeBytes = sizeof(std::uint64_t);

}  // namespace

SafetensorsFile::SafetensorsFile(const std::string& path) : file_(path) {
  const Json header = Json::parse(read_header(), path);
  for (const std::string& name : header.keys()) {
    if (name == kMetadata) continue;
    const Json given = header[name];
    Entry entry{.code = given["dtype"].as<std::string>()};
    for (const Json& size : given["shape"].items()) entry.shape.push_back(size.as<std::int64_t>());
    given.blame([&] { element_count(entry.shape); });
    const std::vector<Json> offsets = given["data_offsets"].items();
    if (offsets.size() != 2) given["data_offsets"].refuse("expected a start and an end");
    entry.begin = offsets[0].as<std::uint64_t>();
    entry.end = offsets[1].as<std::uint64_t>();
    if (entry.end < entry.begin) given["data_offsets"].refuse("the end lies before the start");
    if (const auto known = std::ranges::find(kCodes, entry.code, &Code::first);
        known != kCodes.end()) {
      const TensorType type{entry.shape, known->second};
      if (type.bytes() != entry.end - entry.begin) {
        given.refuse("{} takes {} bytes, but its data_offsets span {}", to_string(type),
                     type.bytes(), entry.end - entry.begin);
      }
      entry.dtype = type.dtype;
    }
    entries_.emplace(name, std::move(entry));
  }
  check_places();
}

std::string SafetensorsFile::read_header() {
  const std::string start = first_bytes(path(), 32);
  if (start.starts_with("version https://git-lfs")) {
    fail("{}: is only Git LFS's pointer to the weights; run git lfs pull in its folder", path());
  }
  if (start.size() <= kSizeBytes || start[kSizeBytes] != '{') {
    fail("{}: not a safetensors file: expected a size and a JSON object, got \"{}\"", path(),
         printable(start));
  }
  std::uint64_t size = 0;
  std::memcpy(&size, start.data(), kSizeBytes);
  if (size > kMaxJsonBytes)
    fail("{}: its header has {} bytes, and the limit is {} MiB", path(), size, kMaxJsonBytes >> 20);
  data_ = kSizeBytes + size;
  if (data_ > file_.size()) fail("{}: is cut short within its header; fetch it again", path());
  std::string header(size, ' ');
  file_.read(kSizeBytes, header.data(), size);
  return header;
}

// Since tensors cannot overlap, a small file cannot ask for much memory.
void SafetensorsFile::check_places() const {
  std::vector<std::tuple<std::uint64_t, std::uint64_t, std::string_view>> spans;
  spans.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) spans.emplace_back(entry.begin, entry.end, name);
  std::ranges::sort(spans);
  std::uint64_t next = 0;
  for (const auto& [begin, end, name] : spans) {
    if (begin != next) {
      fail("{}: {}: expected its data to start at {}, where that before it ends, got {}", path(),
           printable(name), next, begin);
    }
    next = end;
  }
  const std::uint64_t present = file_.size() - data_;
  if (next == present) return;
  fail("{}: {}: its header lists {} bytes of tensors, and it holds {}; fetch it again", path(),
       next > present ? "is cut short" : "is too long", next, present);
}

std::vector<std::string> SafetensorsFile::names() const {
  std::vector<std::string> all;
  all.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) all.push_back(name);
  return all;
}

Tensor SafetensorsFile::read(const std::string& name) const {
  const Entry& entry = entries_.at(name);
  if (!entry.dtype) {
    fail("{}: {}: the dtype {} is not supported; save the model as F32, F16 or BF16", path(),
         printable(name), printable(entry.code));
  }
  Tensor tensor = uninitialized({entry.shape, *entry.dtype});
  const std::span bytes(static_cast<std::uint8_t*>(mutable_data(tensor)), entry.end - entry.begin);
  file_.read(data_ + entry.begin, bytes.data(), bytes.size());
  if (entry.dtype == DType::Bool) {
    for (std::uint8_t& byte : bytes) byte = byte != 0 ? 1 : 0;
  }
  return tensor;
}

void write_safetensors(AtomicFile& file, std::vector<TensorToSave> tensors) {
  // With the widest elements first and a padded header, every tensor is aligned in a mapped file.
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const TensorToSave& tensor) { return size_of(tensor.type.dtype); });
  // transformers wants to be told that kernels are laid out as in PyTorch.
  JsonMembers members{{kMetadata, R"({"format": "pt"})"}};
  std::uint64_t end = 0;
  for (const auto& [name, type, make] : tensors) {
    const std::string_view code = std::ranges::find(kCodes, type.dtype, &Code::second)->first;
    members.emplace_back(
        name, json_object({{"dtype", json_string(code)},
                           {"shape", to_string(type.shape)},
                           {"data_offsets", fmt::format("[{}, {}]", end, end + type.bytes())}}));
    end += type.bytes();
  }
  std::string header = json_object(members);
  header.resize(round_up(std::ssize(header), kSizeBytes), ' ');
  const auto size = std::bit_cast<std::array<char, kSizeBytes>>(std::uint64_t{header.size()});
  file.write({size.data(), size.size()});
  file.write(header);
  for (const auto& [name, type, make] : tensors) {
    const Tensor tensor = make();
    if (type_of(tensor) != type)
      fail<Error>("{}: expected {}, got {}", name, to_string(type), to_string(type_of(tensor)));
    file.write({static_cast<const char*>(tensor.data()), type.bytes()});
  }
}

}  // namespace surefit
