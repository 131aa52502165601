#include "io/hdf5.h"

#include <hdf5.h>

#include <algorithm>
#include <array>
#include <exception>
#include <mutex>
#include <utility>

#include "core/dtypes.h"
#include "core/tensor_impl.h"
#include "io/hdf5_heap.h"
#include "io/stream.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

// The in-memory driver looks for a file of the name that it is given, so this is none.
constexpr const char* kNoFile = "/dev/null/image";

/// The use of the library by one thread, with its printing of errors off.
class Session {
 public:
  /// `failure` begins the message of any error from the library.
  explicit Session(std::string failure) : failure_(std::move(failure)), lock_(mutex()) {
    // Its exit handler prints complaints after damaged files, and has nothing to flush.
    H5dont_atexit();
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  ~Session() { H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  /// Passes on the result of a call unless it is negative.
  template <class Result>
  Result operator()(Result result) const {
    if (result >= 0) return result;
    std::array<char, 160> reason{};
    const auto innermost = [](unsigned depth, const H5E_error2_t* error, void* text) {
      if (depth == 0 && error->desc != nullptr) {
        auto& to = *static_cast<decltype(reason)*>(text);
        std::string_view(error->desc).copy(to.data(), to.size() - 1);
      }
      return 0;
    };
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, innermost, &reason);
    fail("{} ({})", failure_, printable(reason.data(), reason.size()));
  }

 private:
  static std::mutex& mutex() {
    static std::mutex only;
    return only;
  }

  std::string failure_;
  std::lock_guard<std::mutex> lock_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

/// Owns an identifier of any kind.
class Id {
 public:
  explicit Id(hid_t id) : id_(id) {}
  ~Id() { H5Idec_ref(id_); }
  Id(const Id&) = delete;
  Id& operator=(const Id&) = delete;

  operator hid_t() const { return id_; }  // NOLINT(*-explicit-*)

 private:
  hid_t id_;
};

hid_t native_type(DType dtype) {
  switch (dtype) {
    case DType::Float32: return H5T_NATIVE_FLOAT;
    case DType::Int64: return H5T_NATIVE_INT64;
    case DType::Int32: return H5T_NATIVE_INT32;
    default: return H5T_NATIVE_DOUBLE;
  }
}

/// The bytes by which an attribute refers to its text. The library is kept from following them.
HeapReference reference_in(const Session& check, hid_t attribute, hid_t stored) {
  HeapReference reference{};
  const Id bytes(check(H5Tcreate(H5T_OPAQUE, reference.size())));
  const H5T_conv_t unchanged = [](hid_t from, hid_t to, H5T_cdata_t*, std::size_t, std::size_t,
                                  std::size_t, void*, void*,
                                  hid_t) { return H5Tget_size(from) == H5Tget_size(to) ? 0 : -1; };
  constexpr const char* kName = "surefit's reference";
  check(H5Tregister(H5T_PERS_SOFT, kName, stored, bytes, unchanged));
  const herr_t result = H5Aread(attribute, bytes, reference.data());
  H5Tunregister(H5T_PERS_SOFT, kName, H5I_INVALID_HID, H5I_INVALID_HID, unchanged);
  check(result);
  return reference;
}

class Reader {
 public:
  enum class Wanted { Datasets, Names };

  Reader(std::string_view image, const std::string& name, Wanted wanted)
      : name_(name),
        wanted_(wanted),
        check_(name + ": the HDF5 data is cut short or damaged"),
        size_(image.size()),
        unclaimed_(image.size()),
        heap_(image) {
    if (!image.starts_with(kHdf5Signature)) {
      fail("{}: at byte 0: expected HDF5, got {}", name,
           image.empty() ? "an empty file" : fmt::format("\"{}\"", printable(image, 8)));
    }
    const Id access(check_(H5Pcreate(H5P_FILE_ACCESS)));
    check_(H5Pset_fapl_core(access, 1, false));
    check_(H5Pset_file_image(access, const_cast<char*>(image.data()), image.size()));  // Copies.
    const Id file(check_(H5Fopen(kNoFile, H5F_ACC_RDONLY, access)));
    read_group(file, "", 0);
  }

  Datasets take_datasets() && { return std::move(datasets_); }
  std::map<std::string, std::string> take_names() && { return std::move(names_); }

 private:
  struct Link {
    std::string name;
    H5L_type_t type;
  };

  [[noreturn]] void refuse(const std::string& path, std::string_view reason) const {
    fail("{}: {}: {}", name_, printable(path, 200), reason);
  }

  std::vector<Link> links_of(hid_t group) const {
    std::vector<Link> links;
    // No exception may pass through the library.
    const auto add = [](hid_t, const char* name, const H5L_info_t* link, void* list) {
      try {
        auto& found = *static_cast<std::vector<Link>*>(list);
        found.push_back({name, link->type});
        return found.size() > kMaxHdf5Objects ? 1 : 0;
      } catch (const std::exception&) {
        return -1;
      }
    };
    check_(H5Literate(group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, add, &links));
    return links;
  }

  // Hard links can form cycles, which the limits end.
  void read_group(hid_t group, const std::string& prefix, std::size_t depth) {
    if (depth > kMaxHdf5Depth) {
      refuse(prefix, fmt::format("nested too deeply: expected at most {} levels", kMaxHdf5Depth));
    }
    for (const Link& link : links_of(group)) {
      const std::string path = prefix + link.name;
      if (++objects_ > kMaxHdf5Objects) {
        fail("{}: expected at most {} groups and datasets", name_, kMaxHdf5Objects);
      }
      // The library would take a slash for a path, and follow whatever links lie along it.
      if (link.name.find('/') != std::string::npos) refuse(path, "a name holds a slash");
      if (link.type != H5L_TYPE_HARD) {
        refuse(path, fmt::format("expected a group or a dataset, got {}, which is never followed",
                                 link.type == H5L_TYPE_SOFT ? "a soft link" : "an external link"));
      }
      const Id object(check_(H5Oopen(group, link.name.c_str(), H5P_DEFAULT)));
      if (H5Iget_type(object) == H5I_GROUP) {
        if (wanted_ == Wanted::Names) read_name(object, path);
        read_group(object, path + "/", depth + 1);
      } else if (H5Iget_type(object) == H5I_DATASET) {
        if (wanted_ == Wanted::Datasets) datasets_[path] = read_dataset(object, path);
      } else {
        refuse(path, "expected a group or a dataset, got a named type");
      }
    }
  }

  void read_name(hid_t group, const std::string& path) {
    if (check_(H5Aexists(group, "name")) == 0) return;
    const Id attribute(check_(H5Aopen(group, "name", H5P_DEFAULT)));
    const Id stored(check_(H5Aget_type(attribute)));
    const Id space(check_(H5Aget_space(attribute)));
    if (H5Tis_variable_str(stored) <= 0 || H5Sget_simple_extent_type(space) != H5S_SCALAR) return;
    const std::optional<std::string_view> text =
        heap_.text(reference_in(check_, attribute, stored));
    if (!text) refuse(path, "its name is cut short or damaged");
    names_[path] = *text;
  }

  void check_storage(hid_t dataset, const std::string& path) const {
    const Id creation(check_(H5Dget_create_plist(dataset)));
    const H5D_layout_t layout = check_(H5Pget_layout(creation));
    if (layout == H5D_VIRTUAL || check_(H5Pget_external_count(creation)) > 0) {
      refuse(path, "its values lie in other files, which are never opened");
    }
    if (layout == H5D_CHUNKED || check_(H5Pget_nfilters(creation)) > 0) {
      refuse(path,
             "expected a contiguous dataset, as Keras writes it, got a chunked or compressed one; "
             "h5repack --layout=CONTI --filter=NONE converts the file");
    }
  }

  // Only standard types, so that the library never converts bits as a file describes them.
  DType dtype_for(hid_t type, const std::string& path) const {
    const auto among = [type](std::initializer_list<hid_t> known) {
      return std::ranges::any_of(known, [type](hid_t one) { return H5Tequal(type, one) > 0; });
    };
    if (among({H5T_IEEE_F32LE, H5T_IEEE_F32BE, H5T_IEEE_F64LE, H5T_IEEE_F64BE})) {
      return DType::Float32;
    }
    if (among({H5T_STD_I32LE, H5T_STD_I32BE, H5T_STD_U32LE, H5T_STD_U32BE, H5T_STD_I64LE,
               H5T_STD_I64BE})) {
      return DType::Int64;
    }
    refuse(path, fmt::format("expected float32, float64, int32 or int64, got another type, of {} "
                             "bits; save the weights as float32",
                             8 * H5Tget_size(type)));
  }

  Tensor read_dataset(hid_t dataset, const std::string& path) {
    check_storage(dataset, path);
    const Id type(check_(H5Dget_type(dataset)));
    const DType dtype = dtype_for(type, path);

    const Id space(check_(H5Dget_space(dataset)));
    std::vector<hsize_t> sizes(check_(H5Sget_simple_extent_ndims(space)));
    check_(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
    const Shape shape(sizes.begin(), sizes.end());
    std::uint64_t bytes = H5Tget_size(type);
    for (const hsize_t size : sizes) {
      if (size > size_ || __builtin_mul_overflow(bytes, size, &bytes)) bytes = size_ + 1;
      if (bytes > size_) break;
    }
    // A dataset that was never written would read as zeros.
    const haddr_t offset = H5Dget_offset(dataset);
    if (bytes > unclaimed_ || bytes != H5Dget_storage_size(dataset) ||
        (offset != HADDR_UNDEF && offset > size_ - bytes)) {
      refuse(path, fmt::format("the file does not hold the values of this {} array; it is cut "
                               "short or damaged",
                               to_string(shape)));
    }
    unclaimed_ -= bytes;

    Tensor tensor = uninitialized({shape, dtype});
    if (bytes > 0) {
      check_(H5Dread(dataset, native_type(dtype), H5S_ALL, H5S_ALL, H5P_DEFAULT,
                     mutable_data(tensor)));
    }
    return tensor;
  }

  std::string name_;
  Wanted wanted_;
  Session check_;
  std::uint64_t size_;
  std::uint64_t unclaimed_;  ///< Bytes of the file that no dataset has accounted for.
  GlobalHeap heap_;
  std::size_t objects_ = 0;
  Datasets datasets_;
  std::map<std::string, std::string> names_;
};

void write_name(const Session& check, hid_t group, const std::string& name) {
  const Id type(check(H5Tcopy(H5T_C_S1)));
  check(H5Tset_size(type, H5T_VARIABLE));
  check(H5Tset_cset(type, H5T_CSET_UTF8));
  const Id scalar(check(H5Screate(H5S_SCALAR)));
  const Id attribute(check(H5Acreate2(group, "name", type, scalar, H5P_DEFAULT, H5P_DEFAULT)));
  const char* text = name.c_str();
  check(H5Awrite(attribute, type, static_cast<const void*>(&text)));
}

void write_dataset(const Session& check, hid_t group, const std::string& name,
                   const Tensor& given) {
  const Tensor tensor = cast(given, held_as(given.dtype()));
  const Id creation(check(H5Pcreate(H5P_DATASET_CREATE)));
  check(H5Pset_obj_track_times(creation, false));
  const std::vector<hsize_t> sizes(tensor.shape().begin(), tensor.shape().end());
  const Id space(check(H5Screate_simple(tensor.rank(), sizes.data(), nullptr)));
  const hid_t type = native_type(tensor.dtype());
  const Id dataset(
      check(H5Dcreate2(group, name.c_str(), type, space, H5P_DEFAULT, creation, H5P_DEFAULT)));
  check(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, tensor.data()));
}

}  // namespace

Datasets read_hdf5(std::string_view image, const std::string& name) {
  return Reader(image, name, Reader::Wanted::Datasets).take_datasets();
}

std::map<std::string, std::string> read_hdf5_names(std::string_view image,
                                                   const std::string& name) {
  return Reader(image, name, Reader::Wanted::Names).take_names();
}

std::string write_hdf5(const std::vector<Hdf5Group>& groups) {
  std::size_t expected_bytes = 64 << 10;
  for (const Hdf5Group& group : groups) {
    for (const Tensor& tensor : group.datasets) expected_bytes += type_of(tensor).bytes();
  }
  const Session check("the weights cannot be put into HDF5");
  const Id access(check(H5Pcreate(H5P_FILE_ACCESS)));
  check(H5Pset_fapl_core(access, expected_bytes + expected_bytes / 8, false));
  const Id file(check(H5Fcreate(kNoFile, H5F_ACC_TRUNC, H5P_DEFAULT, access)));
  const Id with_parents(check(H5Pcreate(H5P_LINK_CREATE)));
  check(H5Pset_create_intermediate_group(with_parents, 1));
  for (const Hdf5Group& group : groups) {
    const Id made(
        check(H5Gcreate2(file, group.path.c_str(), with_parents, H5P_DEFAULT, H5P_DEFAULT)));
    write_name(check, made, group.name);
    for (std::size_t i = 0; i < group.datasets.size(); ++i) {
      write_dataset(check, made, std::to_string(i), group.datasets[i]);
    }
  }
  check(H5Fflush(file, H5F_SCOPE_LOCAL));
  std::string image(check(H5Fget_file_image(file, nullptr, 0)), '\0');
  check(H5Fget_file_image(file, image.data(), image.size()));
  return image;
}

}  // namespace surefit
