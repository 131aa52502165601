// Data sets. No native thread runs Python, and every wait lets go of the GIL and heeds Ctrl-C.

#include "data.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <thread>

#include "core/errors.h"
#include "data/open.h"
#include "data/prefetcher.h"
#include "data/rescaling.h"
#include "io/encoding_file.h"
#include "io/valid_utf8.h"
#include "surefit/text.h"

namespace surefit::python {
namespace {

using Strings = std::vector<std::string>;

struct Epoch {
  std::shared_ptr<Prefetcher> prefetcher;
};

/// Readers cannot be stopped while they index, so on Ctrl-C `work` is left to end by itself. It
/// must own all that it uses.
template <class Work>
auto interruptibly(Work work) {
  constexpr std::chrono::milliseconds kPatience{50};
  const WithoutGil unlocked;
  std::packaged_task<decltype(work())()> step_function(std::move(work));
  auto result = step_function.get_future();
  std::thread(std::move(step_function)).detach();
  while (result.wait_for(kPatience) != std::future_status::ready) check_signals();
  return result.get();
}

template <class Opened>
auto opener(Opened (*open)(const OpenRequest&)) {
  return [open](const std::string& path, const StatedOptions& stated, const MaybeEncoding& given) {
    const OpenRequest request{path, stated.options, stated, given ? given->shared : nullptr};
    return interruptibly([=] { return open(request); });
  };
}

std::vector<std::string> input_names(const Encoding& encoding) {
  Strings names;
  for (const ColumnEncoding& column : encoding.columns)
    names.push_back(column.name.empty() && encoding.word_pieces ? "text" : column.name);
  return names;
}

std::vector<std::string> label_names(const Encoding& encoding) {
  Strings names = encoding.more_labels;
  if (!encoding.label.empty()) names.insert(names.begin(), encoding.label);
  return names;
}

const char* samples_taken(const Encoding& encoding) {
  if (encoding.columns.empty() || encoding.is_of_arrays()) return "arrays";
  if (encoding.has(ColumnEncoding::Kind::Image)) return "images";
  return encoding.columns.size() == 1 && encoding.has(ColumnEncoding::Kind::Text) ? "texts"
                                                                                  : "rows";
}

template <class Enum>
Enum choice(const char* option, const std::string& given, const Strings& names) {
  const auto found = std::ranges::find(names, given);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  std::string known;
  for (const std::string& name : names) known += (known.empty() ? "" : ", ") + name;
  fail("{}: expected one of {}, got \"{}\"", option, known, given);
}

char character(const char* option, const std::string& given) {
  if (given.size() > 1) fail("{}: expected one ASCII character, got \"{}\"", option, given);
  return given.empty() ? '\0' : given[0];
}

void make_options(StatedOptions* self, const std::string& label, bool regression,
                  const Strings& ignored, const Strings& categorical, const Strings& texts,
                  bool standardize, const std::string& on_bad_sample,
                  const std::optional<std::string>& text_form,
                  std::optional<std::int64_t> vocabulary_size,
                  std::optional<std::int64_t> text_length,
                  std::pair<std::int64_t, std::int64_t> image_size, std::int64_t channels,
                  const std::string& delimiter, const std::string& decimal,
                  std::optional<bool> header, std::int64_t skip_lines, bool quotes,
                  const std::string& charset, double validation_split, const Strings& more_labels,
                  bool classification, const Strings& numeric, const Strings& ids,
                  const std::string& image_column, bool split_by_time,
                  const std::optional<std::string>& date_order, const std::string& sheet,
                  std::optional<bool> mark_gaps) {
  const TextOptions usual;
  std::optional<TextForm> form;
  if (text_form) form = choice<TextForm>("text_form", *text_form, {"ids", "multi_hot"});
  DateOrder order = DateOrder::Unknown;
  if (date_order)
    order = choice<int>("date_order", *date_order, {"dmy", "mdy"}) == 0 ? DateOrder::DayFirst
                                                                        : DateOrder::MonthFirst;
  const DataOptions options{
      .label = label,
      .regression = regression,
      .ignored_columns = ignored,
      .categorical_columns = categorical,
      .text_columns = texts,
      .standardize = standardize,
      .on_bad_sample =
          choice<OnBadSample>("on_bad_sample", on_bad_sample, {"fail", "skip", "fill", "auto"}),
      .text = {form.value_or(usual.form), vocabulary_size.value_or(usual.vocabulary_size),
               text_length.value_or(usual.length)},
      .image = {image_size.first, image_size.second, channels},
      .table = {character("delimiter", delimiter), character("decimal", decimal), header,
                skip_lines, quotes, order, sheet},
      .charset = charset,
      .validation_split = validation_split,
      .more_labels = more_labels,
      .classification = classification,
      .numeric_columns = numeric,
      .id_columns = ids,
      .image_column = image_column,
      .split_by_time = split_by_time,
      .features = {.mark_gaps = mark_gaps}};
  new (self) StatedOptions{options, form, vocabulary_size, text_length};
}

void bind_opening(nb::module_& m) {
  nb::class_<StatedOptions>(m, "DataOptions")
      .def("__init__", &make_options, nb::kw_only(), "label"_a = "", "regression"_a = false,
           "ignored_columns"_a = Strings(), "categorical_columns"_a = Strings(),
           "text_columns"_a = Strings(), "standardize"_a = false, "on_bad_sample"_a = "auto",
           "text_form"_a = nb::none(), "vocabulary_size"_a = nb::none(),
           "text_length"_a = nb::none(), "image_size"_a = std::pair(0, 0), "channels"_a = 0,
           "delimiter"_a = "", "decimal"_a = "", "header"_a = nb::none(), "skip_lines"_a = 0,
           "quotes"_a = true, "charset"_a = "", "validation_split"_a = 0.0,
           "more_labels"_a = Strings(), "classification"_a = false, "numeric_columns"_a = Strings(),
           "id_columns"_a = Strings(), "image_column"_a = "", "split_by_time"_a = true,
           "date_order"_a = nb::none(), "sheet"_a = "", "mark_gaps"_a = nb::none(),
           "Those of `surefit.data.Options`.");
  const auto define = [&](const char* name, auto* open) {
    m.def(name, opener(open), "path"_a, "options"_a, "encoding"_a.none());
  };
  define("open_train", open_training_set);
  define("open_test", open_test_set);
  define("open_inputs", open_input_set);
  define(
      "open_splits", +[](const OpenRequest& request) {
        const DataSplits splits = open_all_sets(request, "");
        return std::tuple(splits.train, splits.validation, splits.test);
      });
}

void bind_encodings(nb::module_& m) {
  m.attr("ENCODING_MEMBER") = kEncodingMember;
  nb::class_<EncodingHandle>(m, "Encoding")
      .def_prop_ro("class_names", [](const EncodingHandle& self) { return self.shared->classes; })
      .def_prop_ro("input_names",
                   [](const EncodingHandle& self) { return input_names(*self.shared); })
      .def_prop_ro("label_names",
                   [](const EncodingHandle& self) { return label_names(*self.shared); })
      .def_prop_ro(
          "takes", [](const EncodingHandle& self) { return samples_taken(*self.shared); },
          "One of rows, texts, images and arrays.")
      .def_prop_ro("vocabulary",
                   [](const EncodingHandle& self) { return vocabulary_of(*self.shared); })
      .def("json", [](const EncodingHandle& self) { return encoding_json(*self.shared); })
      .def(
          "difference",
          [](const EncodingHandle& self, const EncodingHandle& other, bool labelled) {
            return encoding_difference(self.shared, other.shared, labelled);
          },
          "other"_a, "labelled"_a,
          "Such as \"the classes\". Empty if samples mean the same by both.")
      .def(
          "word_vectors",
          [](const EncodingHandle& self, const std::string& path, std::uint64_t seed) {
            const Strings tokens = vocabulary_of(*self.shared);
            if (tokens.empty()) fail("the data has no text, so there are no words to look up");
            const WordVectorOptions options{self.shared->text.vocabulary_size, seed};
            const WordVectors read =
                interruptibly([=] { return read_word_vectors(path, tokens, options); });
            return std::pair(read.embeddings, read.found);
          },
          "path"_a, "seed"_a);
  m.def(
      "read_saved_encoding",
      [](const std::string& path) { return handle_of(read_saved_encoding(path)); }, "path"_a);
}

}  // namespace

void check_signals() {
  const WithGil gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

MaybeEncoding handle_of(const SharedEncoding& shared) {
  return shared ? MaybeEncoding(EncodingHandle{shared}) : std::nullopt;
}

std::vector<Finding> with_text_messages(std::vector<Finding> findings) {
  for (Finding& finding : findings) finding.message = escaped_utf8(finding.message);
  return findings;
}

void bind_data(nb::module_& m) {
  bind_encodings(m);
  nb::class_<Epoch>(m, "Epoch")
      .def(
          "next", [](const Epoch& self) { return self.prefetcher->next(check_signals); },
          nb::call_guard<WithoutGil>(), "Empty after the last batch.");
  nb::class_<Dataset>(m, "Dataset")
      .def_static(
          "from_arrays",
          [](nb::handle x, nb::handle y) { return Dataset::from(operand(x), optional_operand(y)); },
          "x"_a, "y"_a.none())
      .def("shuffle", &Dataset::shuffle, "seed"_a)
      .def("unshuffled",
           [](const Dataset& self) {
             DatasetImpl copy = DatasetImpl::of(self);
             copy.shuffle_seed.reset();
             return std::move(copy).handle();
           })
      .def("batch", &Dataset::batch, "size"_a)
      .def("prefetch", &Dataset::prefetch, "count"_a)
      .def("stream", &Dataset::stream)
      .def(
          "cache", [](const Dataset& self) { return DatasetImpl::of(self).cached(check_signals); },
          nb::call_guard<WithoutGil>())
      .def(
          "split",
          [](const Dataset& self, double fraction, std::uint64_t seed) {
            return DatasetImpl::of(self).split(fraction, seed, check_signals);
          },
          "fraction"_a, "seed"_a, nb::call_guard<WithoutGil>())
      .def(
          "scaled_to_match",
          [](const Dataset& self, const EncodingHandle& expected) {
            return scaled_to_match(self, expected.shared);
          },
          "expected"_a,
          "With the standardization of `expected`, if that is all that it differs in.")
      .def(
          "scaled_to_continue",
          [](const Dataset& self, const EncodingHandle& trained) {
            return scaled_to_continue(self, trained.shared);
          },
          "trained"_a,
          "With the standardization of `trained`, if that was learnt from a part of this data.")
      .def(
          "epoch",
          [](const Dataset& self, std::int64_t number) {
            return Epoch{DatasetImpl::of(self).prefetcher(number)};
          },
          "number"_a, nb::call_guard<WithoutGil>())
      .def(
          "origin",
          [](const Dataset& self, std::int64_t sample) {
            const std::string origin = self.origin(sample);
            return nb::bytes(origin.data(), origin.size());
          },
          "sample"_a)
      .def_prop_ro("name",
                   [](const Dataset& self) { return escaped_utf8(DatasetImpl::of(self).name); })
      .def_prop_ro("size", &Dataset::size)
      .def_prop_ro("batch_size",
                   [](const Dataset& self) { return DatasetImpl::of(self).batch_size; })
      .def_prop_ro("shuffle_seed",
                   [](const Dataset& self) { return DatasetImpl::of(self).shuffle_seed; })
      .def_prop_ro("encoding", [](const Dataset& self) { return handle_of(self.encoding()); })
      .def_prop_ro("findings",
                   [](const Dataset& self) { return with_text_messages(self.findings()); })
      .def("ids", &Dataset::ids, "sample"_a)
      .def_prop_ro("unreadable", &Dataset::unreadable)
      .def_prop_ro(
          "types",
          [](const Dataset& self) {
            TypeList types;
            for (const TensorType& type : DatasetImpl::of(self).types) {
              types.append(
                  nb::make_tuple(shape_tuple(type.shape), std::string(to_string(type.dtype))));
            }
            return types;
          },
          "Of one sample's input, and of its label if it has one.");
  bind_opening(m);
}

}  // namespace surefit::python
