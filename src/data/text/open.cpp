#include "data/text/open.h"

#include "data/class_folders.h"
#include "data/encoded_rows.h"
#include "data/fallible_reader.h"
#include "data/holdout.h"
#include "data/tally.h"
#include "data/text/vocabulary.h"
#include "io/utf8_stream.h"

namespace surefit {
namespace {

constexpr std::size_t kMaxTextBytes = 16 << 20;

bool is_text_file(const std::string& path) {
  const std::string extension = extension_of(path);
  if (extension == "gz") return extension_of(path.substr(0, path.size() - 3)) == "txt";
  // The messages of 20 Newsgroups, for one, have no extension.
  return extension == "txt" || extension == "text" || extension == "md" || extension.empty();
}

// One pass over the files.
class TextFiles {
 public:
  TextFiles(const ClassFolders& files, const ReadRequest& request)
      : files_(files), options_(request.options), labelled_(request.labelled) {}

  // Null if the sample is skipped, or gets no prediction. The text lasts until the next call.
  const std::string* read(std::int64_t sample) {
    try {
      load(sample);
    } catch (const InputError& error) {
      if (options_.on_bad_sample == OnBadSample::Fail) {
        fail("{}. To go on without it, pass --on-bad-sample skip or fill", error.what());
      }
      bad_.add(error.what());
      if (options_.on_bad_sample == OnBadSample::Skip || !labelled_) return nullptr;
      text_.clear();
    }
    return &text_;
  }

  const Tally& bad() const { return bad_; }

  void report(const std::string& path, std::vector<Finding>& findings) const {
    if (guessed_.count() > 0) {
      findings.push_back({"charset-assumed", Severity::Info,
                          fmt::format("{}: read as Windows-1252, since they are not UTF-8: {}",
                                      path, guessed_.examples()),
                          "If that is wrong, name the character set with --charset."});
    }
    if (bad_.count() == 0) return;
    if (!labelled_) {
      findings.push_back(unreadable_finding(path, bad_.count(), files_.size(), bad_.examples()));
      return;
    }
    const bool skipped = options_.on_bad_sample == OnBadSample::Skip;
    findings.push_back(
        {skipped ? "samples-skipped" : "samples-filled", Severity::Warning,
         fmt::format("{}: {} of {} files were {}: {}", path, bad_.count(), files_.size(),
                     skipped ? "skipped" : "taken as blank", bad_.examples()),
         "Correct or remove them."});
  }

 private:
  void load(std::int64_t sample) {
    Utf8Stream stream(open_file(files_.path(sample)), options_.charset);
    text_.clear();
    while (stream.append_to(text_)) {
      if (text_.size() > kMaxTextBytes) {
        fail("{}: the text is longer than {} MiB, the limit", stream.name(), kMaxTextBytes >> 20);
      }
    }
    require_unchanged(stream.name(), files_.stamp(sample), stamp_of(stream.name()));
    if (text_.find_first_not_of(" \t\r\n") == text_.npos) {
      fail("{}: the file is empty", stream.name());
    }
    if (stream.guessed()) guessed_.add(files_.origin(sample));
  }

  const ClassFolders& files_;
  const DataOptions& options_;
  bool labelled_;
  std::string text_;
  Tally bad_;
  Tally guessed_;
};

// For each file that is not skipped, whether it is to validate.
std::vector<bool> held_out_files(const ClassFolders& files, const ReadRequest& request) {
  if (request.options.validation_split == 0) return std::vector<bool>(files.size());
  const bool skips = request.options.on_bad_sample == OnBadSample::Skip;
  TextFiles texts(files, request);
  std::vector<std::int32_t> classes;
  for (std::int64_t sample = 0; sample < files.size(); ++sample) {
    if (!skips || texts.read(sample) != nullptr) classes.push_back(files.label(sample));
  }
  std::vector<bool> held_out = stratified_holdout(classes, request.options.validation_split);
  held_out.resize(files.size());
  return held_out;
}

std::shared_ptr<const Encoding> learn(const ClassFolders& files, const ReadRequest& request) {
  const DataOptions& options = request.options;
  const std::vector<bool> held_out = held_out_files(files, request);
  TokenCounter counter(options.text);
  TextFiles texts(files, request);
  for (std::int64_t sample = 0, kept = 0; sample < files.size(); ++sample) {
    const std::string* text = texts.read(sample);
    if (text != nullptr && !held_out[kept++]) counter.count(*text);
  }
  return std::make_shared<Encoding>(Encoding{.columns = {{.name = "text",
                                                          .kind = ColumnEncoding::Kind::Text,
                                                          .values = counter.vocabulary()}},
                                             .classes = files.classes(),
                                             .text = options.text});
}

}  // namespace

OpenedReader open_text_folder(const ReadRequest& given) {
  const bool has_tokenizer = given.encoding && given.encoding->is_only_tokenizer();
  ReadRequest request = given;
  if (has_tokenizer) request.encoding = nullptr;
  if (request.encoding && (request.encoding->columns.size() != 1 ||
                           request.encoding->columns[0].kind != ColumnEncoding::Kind::Text)) {
    fail(
        "{}: a folder of texts does not fit a model that was trained on other data than one text "
        "for each sample",
        request.path);
  }
  const ClassFolders files(request, "text files", is_text_file);
  const auto encoding = request.encoding ? request.encoding
                        : has_tokenizer  ? std::make_shared<Encoding>(with_tokenizer(
                                               {.classes = files.classes()}, "", *given.encoding))
                                         : learn(files, request);

  TextEncoder encoder(encoding->columns[0], *encoding);
  const auto rows = std::make_shared<EncodedRows>(request.path, *encoding, request.labelled);
  TextFiles texts(files, request);
  for (std::int64_t sample = 0; sample < files.size(); ++sample) {
    const std::string* text = texts.read(sample);
    const std::string origin = files.origin(sample);
    if (text == nullptr) {
      if (!request.labelled) rows->add_unreadable(origin);
      continue;
    }
    rows->add_ids(encoder.ids(*text, origin));
    if (request.labelled) rows->add_index(files.label(sample));
    rows->finish(origin);
  }
  if (request.labelled && texts.bad().count() == files.size()) {
    fail("{}: no file can be read: {}", request.path, texts.bad().examples());
  }
  OpenedReader opened{rows, encoding, files.findings()};
  texts.report(request.path, opened.findings);
  encoder.report(request.path, opened.findings);
  return opened;
}

}  // namespace surefit
