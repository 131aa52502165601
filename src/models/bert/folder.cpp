// BertFolder, which joins a Hugging Face folder's files into a model and an Encoding.

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "core/finding_text.h"
#include "core/terminal.h"
#include "data/text/word_piece.h"
#include "io/encoding.h"
#include "io/stream.h"
#include "models/bert/family.h"
#include "models/bert/hugging_face/config.h"
#include "models/bert/hugging_face/weights.h"
#include "nn/model.h"
#include "surefit/pretrained.h"

namespace surefit {
namespace {

namespace fs = std::filesystem;
using hugging_face::kConfigFile;

std::string config_path(const fs::path& folder) {
  std::error_code error;
  if (!fs::is_directory(folder, error)) {
    fail("{}: there is no such folder", folder.string());
  }
  if (!fs::exists(folder / kConfigFile, error)) {
    fail("{}: expected a Hugging Face folder, but it has no {}", folder.string(), kConfigFile);
  }
  return folder / kConfigFile;
}

void print(const Finding& finding) { write_stream(stderr, finding_text(finding) + "\n"); }

}  // namespace

struct BertFolder::Contents {
  Contents(std::string folder, BertFolderOptions given)
      : path(std::move(folder)),
        options(std::move(given)),
        config(hugging_face::read_config(config_path(path))),
        weights(path, config.bert),
        has_head(config.is_classifier && weights.head_width() > 0 && !options.new_head) {
    if (!options.on_finding) options.on_finding = print;
    if (has_head) name_labels();
    if (has_tokenizer_files(path)) read_tokenizer();
  }

  void name_labels() {
    const std::int64_t width = weights.head_width();
    if (config.labels.empty()) config.labels = hugging_face::unnamed_labels(width);
    if (std::ssize(config.labels) == width) return;
    fail("{}: id2label in {} has {} labels, but the classifier has {} outputs", path, kConfigFile,
         config.labels.size(), width);
  }

  void read_tokenizer() {
    TokenizerFiles files = read_tokenizer_files(path);
    if (files.pieces.size() > config.bert.vocab_size) {
      fail(
          "{}: the tokenizer has {} tokens, but the model's vocab_size is only {}; they do not "
          "belong together",
          path, files.pieces.size(), config.bert.vocab_size);
    }
    // The model tells padding by its id, so the tokenizer's counts.
    config.bert.pad_token_id = files.pieces.id_of(WordPieces::Padding);
    const std::int64_t limit = longest_text(config.bert);
    const std::int64_t length = options.max_length != 0 ? options.max_length
                                : files.max_length > 0  ? std::min(files.max_length, limit)
                                                        : limit;
    if (length < 2 || length > limit)
      fail("{}: the model takes texts of 2 to {} tokens, not {}", path, limit, length);
    for (const Finding& finding : files.findings) options.on_finding(finding);
    encoding = std::make_shared<Encoding>(
        Encoding{.text = {TextForm::Ids, config.bert.vocab_size, length},
                 .word_pieces = std::make_shared<WordPieces>(std::move(files.pieces))});
    if (has_head) encoding = with_classes(config.labels);
  }

  /// One label stands for an amount.
  SharedEncoding with_classes(const std::vector<std::string>& labels) const {
    if (!encoding) return nullptr;
    auto result = std::make_shared<Encoding>(*encoding);
    result->columns = {{.name = config.text_column, .kind = ColumnEncoding::Kind::Text}};
    result->label = config.label_column;
    result->classes = labels.size() > 1 ? labels : std::vector<std::string>();
    return result;
  }

  template <class Make>
  auto loaded(const Make& make, const SharedEncoding& data, bool with_head) const {
    auto model = [&] {
      try {
        return make();
      } catch (const InputError& error) {
        fail("{}: {}", config_path(path), error.what());
      }
    }();
    for (const Finding& finding : weights.load(model, with_head)) options.on_finding(finding);
    ModelImpl::of(model).encoding = data;
    return model;
  }

  BertClassifier classifier(std::int64_t width, const SharedEncoding& data, bool with_head) const {
    return loaded([&] { return BertClassifier(config.bert, width); }, data, with_head);
  }

  std::string path;
  BertFolderOptions options;
  hugging_face::Config config;
  hugging_face::StoredWeights weights;
  bool has_head;
  SharedEncoding encoding;  ///< Null if the folder has no tokenizer.
};

BertFolder::BertFolder(const std::string& path, const BertFolderOptions& options)
    : contents_(std::make_shared<Contents>(path, options)) {}

const BertConfig& BertFolder::config() const { return contents_->config.bert; }
bool BertFolder::has_head() const { return contents_->has_head; }

const SharedEncoding& BertFolder::encoding() const {
  if (contents_->encoding) return contents_->encoding;
  fail("{}: has neither a vocabulary nor tokenizer.json; save the model's tokenizer there too",
       contents_->path);
}

Tensor BertFolder::tokenize(const std::vector<std::string>& texts) const {
  WordPieceTokenizer tokenizer(encoding()->word_pieces);
  std::vector<std::vector<std::int32_t>> rows;
  std::int64_t steps = 0;
  for (const std::string& text : texts) {
    rows.push_back(tokenizer.ids(text, encoding()->text.length));
    steps = std::max(steps, std::ssize(rows.back()));
  }
  std::vector<std::int32_t> ids;
  for (std::vector<std::int32_t>& row : rows) {
    row.resize(steps, static_cast<std::int32_t>(config().pad_token_id));
    ids.insert(ids.end(), row.begin(), row.end());
  }
  return Tensor::from(ids, {std::ssize(rows), steps});
}

BertClassifier BertFolder::classifier() const {
  if (has_head())
    return contents_->classifier(contents_->weights.head_width(), contents_->encoding, true);
  fail("{}: has no head that gives one class or amount for a text; fine-tune it first",
       contents_->path);
}

BertClassifier BertFolder::classifier(const SharedEncoding& data) const {
  if (!data || !data->word_pieces || data->is_only_tokenizer() ||
      *data->word_pieces != *encoding()->word_pieces) {
    fail("{}: expected labelled texts, read by this folder's Encoding", contents_->path);
  }
  if (data->classes.size() == 1) {
    fail("expected at least two classes, got only \"{}\"", printable(data->classes[0]));
  }
  return contents_->classifier(std::max<std::int64_t>(std::ssize(data->classes), 1), data,
                               has_head() && data->classes == encoding()->classes);
}

BertClassifier BertFolder::classifier_for(const std::vector<std::string>& classes) const {
  if (classes.size() < 2) fail("expected at least two classes, got {}", classes.size());
  return contents_->classifier(std::ssize(classes), contents_->with_classes(classes),
                               has_head() && classes == contents_->config.labels);
}

Bert BertFolder::encoder(const BertOptions& options) const {
  return contents_->loaded([&] { return Bert(config(), options); }, contents_->encoding, false);
}

}  // namespace surefit
