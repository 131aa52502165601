#include "data/stated_options.h"

#include <algorithm>
#include <array>
#include <initializer_list>

#include "core/errors.h"
#include "data/table/table_file.h"
#include "io/utf8_stream.h"

namespace surefit {
namespace {

using Kind = ColumnEncoding::Kind;

// In the order of `Format`.
constexpr std::array kFormatNames{"a table",       "a folder of texts", "images",
                                  "CIFAR's files", "TFRecord files",    "arrays"};

bool is_same_column(const std::string& a, const std::string& b, Format format) {
  return a == b || (format != Format::TfRecord && name_key(a) == name_key(b));
}

/// Null for word pieces, whose reader chooses the one input by the options.
const ColumnEncoding* find_input(const Encoding& encoding, const std::string& name, Format format) {
  const std::vector<ColumnEncoding>& columns = encoding.columns;
  auto found = std::ranges::find(columns, name, &ColumnEncoding::name);
  if (found == columns.end()) {
    found = std::ranges::find_if(columns, [&](const ColumnEncoding& each) {
      return is_same_column(each.name, name, format);
    });
  }
  return found == columns.end() || encoding.word_pieces ? nullptr : &*found;
}

class OptionCheck {
 public:
  OptionCheck(const StatedOptions& stated, const std::vector<Dataset>& sets, bool is_given)
      : stated_(stated),
        options_(stated.options),
        sets_(sets),
        first_(DatasetImpl::of(sets.front())),
        is_given_(is_given) {}

  void check_formats() const {
    using enum Format;
    const TableOptions& table = options_.table;
    allow(!options_.label.empty(), "--label", {Table, TfRecord, Cifar});
    allow(options_.regression, "--regression", {Table, TfRecord, Arrays});
    allow(!options_.ignored_columns.empty(), "--ignore", {Table, TfRecord});
    allow(!options_.categorical_columns.empty(), "--categorical", {Table, TfRecord});
    allow(!options_.text_columns.empty(), "--text", {Table});
    allow(options_.standardize, "--standardize", {Table, TfRecord, Arrays},
          first_.format == TextFolder ? "" : ", and scale pixels with a Rescaling layer");
    allow(
        options_.on_bad_sample == OnBadSample::Skip || options_.on_bad_sample == OnBadSample::Fill,
        "--on-bad-sample", {Table, TextFolder, ImageFolder, Cifar, TfRecord});
    allow(stated_.text_form.has_value(), "the form of text", {Table, TextFolder});
    allow(stated_.vocabulary_size.has_value(), "--vocabulary-size", {Table, TextFolder});
    allow(stated_.text_length.has_value(), "--text-length", {Table, TextFolder});
    const bool has_images = first_.encoding && first_.encoding->has(Kind::Image);
    allow(states_image() && !has_images, "--image-size", {ImageFolder, Cifar, TfRecord});
    allow(!options_.more_labels.empty(), "a second --label", {Table});
    allow(!options_.numeric_columns.empty(), "--numeric", {Table});
    allow(!options_.id_columns.empty(), "--id", {Table});
    allow(!options_.image_column.empty(), "--image-column", {Table});
    allow(table.date_order != DateOrder::Unknown, "--date-order", {Table});
    allow(!table.sheet.empty(), "--sheet", {Table});
    allow(table.delimiter != 0, "--delimiter", {Table});
    allow(table.decimal != 0, "--decimal", {Table});
    allow(table.header.has_value(), table.header == true ? "--header" : "--no-header", {Table});
    allow(table.skip_lines != 0, "--skip-lines", {Table});
    allow(!table.quotes, "--no-quotes", {Table});
    allow(!options_.charset.empty(), "--charset", {Table, TextFolder});
  }

  void check_columns(const Encoding& encoding) const {
    const auto input = [&](const std::string& name) {
      return find_input(encoding, name, first_.format);
    };
    const auto is_label = [&](const std::string& name) {
      const auto is_it = [&](const std::string& label) {
        return is_same_column(name, label, first_.format);
      };
      return is_it(encoding.label) || std::ranges::any_of(encoding.more_labels, is_it);
    };
    if (options_.regression && !encoding.classes.empty())
      disagree("--regression", "the labels are classes");
    if (options_.classification && first_.labelled() && encoding.classes.empty() &&
        !encoding.labels_are_flags && !encoding.is_of_arrays()) {
      disagree("--classification", "the labels are amounts");
    }
    if (!options_.image_column.empty() && !encoding.has(Kind::Image))
      disagree("--image-column", "no input is an image");
    for (const std::string& name : options_.numeric_columns) {
      const ColumnEncoding* column = input(name);
      if (column != nullptr ? column->kind == Kind::Number
                            : is_label(name) && encoding.classes.empty())
        continue;
      disagree("--numeric " + in_quotes(name), "no such column is read as numbers");
    }
    for (const std::string& name : options_.ignored_columns) {
      const std::string flag = "--ignore " + in_quotes(name);
      const bool is_text_of_bert =
          encoding.word_pieces && is_same_column(name, encoding.columns.at(0).name, first_.format);
      if (is_text_of_bert || (is_given_ && input(name) != nullptr))
        disagree(flag, "that column is an input");
      if (first_.labelled() && is_label(name)) disagree(flag, "that column holds the labels");
    }
    for (const std::string& name : options_.categorical_columns) {
      const ColumnEncoding* column = input(name);
      const bool has_classes = !encoding.classes.empty() || (!is_given_ && !first_.labelled());
      if (column != nullptr ? column->kind == Kind::Category
                            : has_classes && (is_label(name) || name == options_.label)) {
        continue;
      }
      disagree("--categorical " + in_quotes(name), "no such column is read as categories");
    }
    for (const std::string& name : options_.text_columns) {
      const ColumnEncoding* column = input(name);
      if (encoding.word_pieces || (column != nullptr && column->kind == Kind::Text)) continue;
      disagree("--text " + in_quotes(name), "no such column is read as text");
    }
  }

  void check_standardization(const Encoding& encoding) const {
    if (!options_.standardize) return;
    if (!encoding.has(Kind::Number)) refuse("--standardize", "no input is a column of numbers");
    const auto is_raw = [](const ColumnEncoding& column) { return column.shift != column.mean; };
    if (std::ranges::any_of(encoding.columns, is_raw) ||
        (first_.format == Format::Arrays && !first_.encoding)) {
      disagree("--standardize", "the numbers are read as they are");
    }
  }

  void check_text(const Encoding& encoding) const {
    const TextOptions& text = encoding.text;
    const auto check = [&](const auto& stated, const auto& own, const char* flag,
                           const std::string& fact) {
      if (stated && !encoding.has(Kind::Text)) refuse(flag, "no input is text");
      if (stated && *stated != own) disagree(flag, fact);
    };
    check(stated_.text_form, text.form, "the form of text",
          text.form == TextForm::Ids ? "texts are ids" : "texts are multi-hot");
    check(stated_.vocabulary_size, text.vocabulary_size, "--vocabulary-size",
          fmt::format("the vocabulary has {} ids", text.vocabulary_size));
    if (stated_.text_length && encoding.has(Kind::Text) && text.form != TextForm::Ids) {
      refuse("--text-length",
             "texts are multi-hot, which takes all their words; only ids, for an Embedding, have a "
             "length");
    }
    check(stated_.text_length, text.length, "--text-length",
          fmt::format("texts have {} ids", text.length));
  }

  void check_image(const Encoding& encoding) const {
    if (!states_image()) return;
    if (!encoding.has(Kind::Image)) refuse("--image-size", "no input is an image");
    if (options_.image.channels != 0 && options_.image.channels != encoding.image.channels)
      disagree("--image-size", fmt::format("images have {} channels", encoding.image.channels));
  }

 private:
  bool states_image() const {
    return options_.image.height != 0 || options_.image.width != 0 || options_.image.channels != 0;
  }

  void allow(bool is_stated, const char* flag, std::initializer_list<Format> formats,
             const char* advice = "") const {
    const auto takes_it = [&](const Dataset& set) {
      return std::ranges::count(formats, DatasetImpl::of(set).format) > 0;
    };
    if (!is_stated || std::ranges::any_of(sets_, takes_it)) return;
    fail("{}: {} does not apply to {}; leave it out{}", first_.name, flag,
         kFormatNames.at(static_cast<int>(first_.format)), advice);
  }

  [[noreturn]] void refuse(std::string_view flag, std::string_view fact) const {
    fail("{}: {} does not apply, as {}; leave it out", first_.name, flag, fact);
  }

  [[noreturn]] void disagree(std::string_view flag, std::string_view fact) const {
    if (!is_given_) {
      fail("{}: {} disagrees with the other options, by which {}; leave one of them out",
           first_.name, flag, fact);
    }
    fail(
        "{}: {} disagrees with the model's Encoding, by which {}; leave it out, or train a new "
        "model, or train this one with --relearn if its shapes still fit",
        first_.name, flag, fact);
  }

  const StatedOptions& stated_;
  const DataOptions& options_;
  const std::vector<Dataset>& sets_;
  const DatasetImpl& first_;
  bool is_given_;
};

}  // namespace

StatedOptions StatedOptions::of(const DataOptions& options) {
  const auto unless = [](auto usual, auto value) {
    return value == usual ? std::nullopt : std::optional(value);
  };
  const TextOptions usual;
  return {options, unless(usual.form, options.text.form),
          unless(usual.vocabulary_size, options.text.vocabulary_size),
          unless(usual.length, options.text.length)};
}

SharedEncoding amended(const SharedEncoding& encoding, const StatedOptions& stated, Format format) {
  if (!encoding) return nullptr;
  const DataOptions& options = stated.options;
  Encoding copy = *encoding;
  bool differs = false;
  const auto set = [&](auto& field, const auto& value) {
    differs = differs || field != value;
    field = value;
  };
  if ((format == Format::Table || format == Format::TfRecord) && !options.label.empty()) {
    if (find_input(copy, options.label, format) != nullptr) {
      fail("--label {} is an input of the model; name another column, or train a new model",
           in_quotes(options.label));
    }
    if (!copy.label.empty()) set(copy.label, options.label);
  }
  if (const std::size_t named = options.more_labels.size();
      !copy.is_only_tokenizer() && (named > 0 || !options.label.empty())) {
    if (named != copy.more_labels.size()) {
      fail(
          "the model predicts {} of the columns, but --label names {}; leave it out, or train a "
          "new model",
          copy.more_labels.size() + 1, named + 1);
    }
    set(copy.more_labels, options.more_labels);
  }
  if (copy.word_pieces && !copy.columns.empty() && options.text_columns.size() == 1)
    set(copy.columns[0].name, options.text_columns[0]);
  if (stated.text_length && copy.text.form == TextForm::Ids) {
    if (copy.word_pieces && *stated.text_length < 2)
      fail("expected a text length of at least 2 tokens, got {}", *stated.text_length);
    set(copy.text.length, *stated.text_length);
  }
  if (copy.has(Kind::Image) && options.image.height != 0)
    set(copy.image.height, options.image.height);
  if (copy.has(Kind::Image) && options.image.width != 0) set(copy.image.width, options.image.width);
  return differs ? std::make_shared<Encoding>(std::move(copy)) : encoding;
}

void require_obeyed(const StatedOptions& stated, const std::vector<Dataset>& sets,
                    const SharedEncoding& given) {
  const OptionCheck check(stated, sets, given && !given->is_only_tokenizer());
  check.check_formats();
  const SharedEncoding& encoding = sets.front().encoding() ? sets.front().encoding() : given;
  if (!encoding) return;
  check.check_columns(*encoding);
  check.check_standardization(*encoding);
  check.check_text(*encoding);
  check.check_image(*encoding);
}

}  // namespace surefit
