// WordPiece, safetensors, length buckets and BERT folders, against what transformers gave.

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "core/tensor_impl.h"
#include "data/length_buckets.h"
#include "data/prefetcher.h"
#include "data/text/word_piece.h"
#include "io/encoding_file.h"
#include "io/safetensors.h"
#include "samples.h"
#include "surefit/files.h"
#include "surefit/ops.h"
#include "surefit/pretrained.h"

namespace surefit::testing {
namespace {

using Ids = std::vector<std::int32_t>;

TEST(WordPiece, GivesTheIdsOfTransformersAlsoAfterSaving) {
  const auto texts = list_of<std::string>(expected("texts"));
  for (const Json& given : expected("tokens").items()) {
    const ScratchFolder folder;
    folder.write("vocab.txt", read_file(kFiles + "vocab.txt"));
    folder.write("tokenizer_config.json", given["config"].as<std::string>());
    const auto pieces = std::make_shared<WordPieces>(read_tokenizer_files(folder.path()).pieces);
    WordPieceTokenizer tokenizer(pieces);
    for (std::size_t i = 0; i < texts.size(); ++i) {
      const Ids whole = list_of<int>(given["ids"].items()[i]);
      EXPECT_EQ(tokenizer.ids(texts[i], 1000), whole) << texts[i];
      EXPECT_EQ(tokenizer.ids(texts[i], 6), list_of<int>(given["cut"].items()[i])) << texts[i];
      EXPECT_EQ(tokenizer.was_cut(), whole.size() > 6);
    }
    for (const auto& [name, text] : tokenizer_file_texts(*pieces, 9)) folder.write(name, text);
    EXPECT_TRUE(read_tokenizer_files(folder.path()).pieces == *pieces);
  }
}

TEST(WordPiece, ReadsEitherFileAndSaysWhatIsAmiss) {
  const ScratchFolder folder;
  std::string windows = "\xef\xbb\xbf";
  for (const char byte : read_file(kFiles + "vocab.txt"))
    windows += byte == '\n' ? "\r\n" : std::string(1, byte);
  folder.write("vocab.txt", windows + " \r\n\r\n");
  WordPieces lines = read_tokenizer_files(folder.path()).pieces;
  std::ranges::find(lines.vocabulary, "##s")->clear();  // tokenizer.json has a repeated token once.
  EXPECT_TRUE(lines == read_tokenizer_files(kTiny).pieces);

  const auto read = [&] { return read_tokenizer_files(folder.path()); };
  folder.write("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\nParis\n");
  EXPECT_EQ(read().findings.at(0).id, "case-assumed");
  folder.write("vocab.txt", "[PAD]\n[UNK]\n[SEP]\n");
  EXPECT_TRUE(throws<InputError>(read, {"lacks", "[CLS]"}));
  folder.write("vocab.txt", "[PAD]\ncaf\xe9\n");
  EXPECT_TRUE(throws<InputError>(read, {"line 2", "UTF-8"}));
}

TEST(Safetensors, ReadsAndWritesEachFloat) {
  const SafetensorsFile given(kFiles + "dtypes.safetensors");
  std::vector<TensorToSave> copies;
  for (const char* name : {"float16", "float32", "bfloat16", "float64", "scalar", "empty"})
    copies.push_back({name, type_of(given.read(name)), [&, name] { return given.read(name); }});
  const ScratchFolder folder;
  AtomicFile written(folder.path() + "/copy");
  write_safetensors(written, copies);
  written.commit();
  const SafetensorsFile copy(folder.path() + "/copy");
  for (const SafetensorsFile* file : {&given, &copy}) {
    for (const char* name : {"float16", "float32", "bfloat16", "float64"}) {
      EXPECT_EQ(type_of(file->read(name)), (TensorType{{2, 3}, parse_dtype(name)}));
      EXPECT_TRUE(close(cast(file->read(name), DType::Float32), {1.5, -2, 0, 0.25, 96, -1024}, 0));
    }
    EXPECT_EQ(file->read("scalar").item<std::int64_t>(), 7);
    EXPECT_EQ(file->read("empty").shape(), (Shape{0, 3}));
  }
  EXPECT_TRUE(throws<InputError>([&] { given.read("float8_e5m2"); }, {"F8_E5M2", "BF16"}));
}

TEST(Safetensors, RefusesBadHeaders) {
  const auto file = [](const std::string& header, std::size_t data) {
    return bytes_of<std::uint64_t>({header.size()}) + header + std::string(data, '\0');
  };
  const std::string a = R"({"a": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]})";
  const ScratchFolder folder;
  for (const auto& [bytes, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "not a safetensors file"},
           {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
           {bytes_of<std::uint64_t>({~0ULL}) + "{}", "limit is 16 MiB"},
           {file(a + "}", 0).substr(0, 20), "cut short"},
           {file(a + "}", 7), "cut short"},
           {file(a + "}", 9), "too long"},
           {file(replaced(a, "[2]", "[3]") + "}", 8), "takes 12 bytes"},
           {file(replaced(a, "[2]", "[-2]") + "}", 8), "negative"},
           {file(replaced(a, "[0, 8]", "[8, 0]") + "}", 8), "before the start"},
           {file(a + replaced(a, "{\"a", ", \"b") + "}", 8), "to start at 8"}}) {
    EXPECT_TRUE(throws<InputError>([&, &text = bytes] { SafetensorsFile(folder.write("x", text)); },
                                   {message}));
  }
}

TEST(LengthBuckets, AreFewAndSuitTheData) {
  EXPECT_EQ(choose_buckets(Ids{5, 9, 20}, 512), (Ids{16, 32}));
  Ids mostly_cut(100, 100);
  mostly_cut[0] = 3;
  EXPECT_EQ(choose_buckets(mostly_cut, 100), Ids{100});
  Ids even(512);
  std::iota(even.begin(), even.end(), 1);
  EXPECT_EQ(choose_buckets(even, 512), (Ids{128, 256, 384, 512}));
}

TEST(LengthBuckets, GiveEverySampleOnceAndWholeInTheExpectedShapes) {
  std::mt19937 draw(1);
  const TinyCopy folder;
  folder.drop_head();
  for (int trial = 0; trial < 10; ++trial) {
    // The label is the sample's number and its length.
    const int rows = 1 + static_cast<int>(draw() % 80);
    std::string table = "text,label\n";
    for (int i = 0; i < rows; ++i) {
      const int marks = 1 + static_cast<int>(draw() % 62);
      table += fmt::format("{},{}\n", std::string(marks, '!'), i * 100 + marks + 2);
    }
    const Dataset data =
        Dataset::open(folder.write("t.csv", table), {.regression = true, .table = {.header = true}},
                      BertFolder(folder.path()).encoding());
    const auto source =
        DatasetImpl::of(data).source({static_cast<std::int64_t>(1 + draw() % 9), trial});
    const std::vector<BatchType> types = source->expected();
    EXPECT_LE(types.size(), kMostBuckets + 1);
    const auto epoch = [&](int number) {
      Ids seen;
      Prefetcher batches(source, number, 2);
      for (Tensors batch; !(batch = batches.next()).empty();) {
        EXPECT_EQ(std::ranges::count(types, BatchType{type_of(batch[0]), type_of(batch[1])}), 1);
        const Ids ids = batch[0].to_vector<std::int32_t>();
        auto row = ids.begin();
        for (const float label : batch[1].to_vector<float>()) {
          seen.push_back(static_cast<int>(label));
          const auto end = row + batch[0].dim(1);
          EXPECT_EQ(batch[0].dim(1) - std::count(std::exchange(row, end), end, 2),
                    seen.back() % 100);
        }
      }
      EXPECT_EQ(std::ssize(seen), rows);
      EXPECT_EQ(std::ssize(std::set(seen.begin(), seen.end())), rows);
      return seen;
    };
    EXPECT_EQ(epoch(0), epoch(0));
    EXPECT_TRUE(rows < 20 || epoch(0) != epoch(1));
  }
}

Tensor logits_of_reviews(const BertFolder& folder, const std::string& device = "cpu") {
  return folder.classifier().predict(Dataset::open(kReviews, {}, folder.encoding()),
                                     {.batch_size = 5, .device = device});
}

/// `rename` may give "" to leave a tensor out.
void rewrite_weights(const TinyCopy& folder, const std::function<std::string(std::string)>& rename,
                     DType dtype = DType::Float32) {
  const SafetensorsFile given(kTiny + "/model.safetensors");
  std::vector<TensorToSave> tensors;
  for (const std::string& name : given.names()) {
    if (rename(name).empty()) continue;
    tensors.push_back({rename(name), {given.shape(name), dtype}, [&, name] {
                         return cast(given.read(name), dtype);
                       }});
  }
  AtomicFile file(folder.path() + "/model.safetensors");
  write_safetensors(file, tensors);
  file.commit();
}

auto without(const std::string& part) {
  return [part](const std::string& name) { return name.find(part) == name.npos ? name : ""; };
}

using BertFolders = DeviceTest;
ON_EACH_DEVICE(BertFolders);

TEST_P(BertFolders, GiveTheLogitsOfTransformersInTheSamplesOrder) {
  EXPECT_TRUE(close(logits_of_reviews(BertFolder(kTiny), to_string(device())),
                    list_of<double>(expected("logits"))));
}

TEST_P(BertFolders, OfRelatedModelsMatchTransformersAlsoAfterSaving) {
  const auto texts = list_of<std::string>(expected("relatives")["texts"]);
  const ScratchFolder scratch;
  const std::string saved = scratch.path() + "/saved", file = scratch.path() + "/model.keras";
  for (const char* type : {"distilbert", "roberta"}) {
    const Json wanted = expected("relatives")[type];
    const Model model = BertFolder(kFiles + type).classifier();
    save_bert(model, saved);
    model.save(file);
    const Tensor ids = BertFolder(saved).tokenize(texts);
    EXPECT_EQ(ids.to_vector<std::int32_t>(), list_of<int>(wanted["ids"])) << type;
    const Model loaded = load_model(file);
    EXPECT_TRUE(*loaded.encoding()->word_pieces == *model.encoding()->word_pieces);
    for (const Model& each : {model, Model(BertFolder(saved).classifier()), loaded}) {
      EXPECT_TRUE(close(each.predict(ids, {.device = to_string(device())}),
                        list_of<double>(wanted["logits"])))
          << type;
    }
  }
}

TEST(BertFolder, RefusesMergesOutsideTheVocabulary) {
  const ScratchFolder folder;
  save_bert(BertFolder(kFiles + "roberta").classifier(), folder.path());
  folder.write("merges.txt", "#version: 0.2\r\na zebra\r\n");
  EXPECT_TRUE(throws<InputError>([&] { BertFolder(folder.path()); }, {"merge", "a zebra"}));
}

TEST(BertFolder, TakesOlderNamesAndHalfFloats) {
  const TinyCopy folder;
  rewrite_weights(
      folder,
      [](std::string name) {
        if (name.starts_with("bert.")) name.erase(0, 5);
        if (name.ends_with("Norm.weight")) return replaced(name, "weight", "gamma");
        return name.ends_with("Norm.bias") ? replaced(name, "bias", "beta") : name;
      },
      DType::Float16);
  EXPECT_TRUE(close(logits_of_reviews(BertFolder(folder.path())),
                    list_of<double>(expected("logits")), 3e-3));
}

TEST(BertFolder, SaysWhatIsFreshOrUnused) {
  const TinyCopy folder;
  rewrite_weights(folder, [](const std::string& name) {
    return name.starts_with("classifier") ? "cls." + name : without("pooler")(name);
  });
  std::string said;
  const BertFolderOptions options{.on_finding = [&](const Finding& f) { said += f.message; }};
  const BertFolder pretrained(folder.path(), options);
  EXPECT_EQ(pretrained.classifier_for({"a", "b"}).class_names(), (Words{"a", "b"}));
  EXPECT_EQ(said, "the pooler and the classifier are newly initialised, and not from " +
                      folder.path() + "/model.safetensors");
  EXPECT_TRUE(throws<InputError>([&] { pretrained.classifier(); }, {"fine-tune it first"}));
  const Tensor ids = pretrained.tokenize({"good", "a bad film"});
  EXPECT_EQ(ids.to_vector<std::int32_t>(), (Ids{1, 5, 3, 2, 2, 1, 11, 6, 9, 3}));
  EXPECT_TRUE(same(pretrained.encoder().predict(ids), BertFolder(kTiny).encoder().predict(ids), 0));

  folder.edit("config.json", R"(layers": 2)", R"(layers": 1)");
  BertFolder(folder.path(), options).encoder();
  EXPECT_TRUE(message_has(said, {"16 of its tensors have no place"}));
}

TEST(BertFolder, RefusesWhatItWouldGetWrong) {
  const auto refuses = [](const std::function<void(const TinyCopy&)>& spoil, const Words& parts) {
    const TinyCopy folder;
    spoil(folder);
    return throws<InputError>([&] { BertFolder(folder.path()).classifier(); }, parts);
  };
  for (const Words& row : std::vector<Words>{
           {"config.json", "\"bert\"", "\"xlm-roberta\"", "type must be \"bert\""},
           {"config.json", "{", R"({"position_embedding_type": "relative_key",)", "relative_key"},
           {"config.json", "\"gelu\"", "\"mish\"", "mish"},
           {"config.json", R"("hidden_size": 8)", R"("hidden_size": 8000000)", "should have"},
           {"config.json", R"(layers": 2)", R"(layers": 3)", "lacks encoder.layer.2"},
           {"config.json", R"("0": "bad",)", R"("0": "bad", "3": "x",)", "has 4 labels"},
           {"config.json", "Sequence", "Token", "has no head"},
           {"tokenizer.json", R"("[MASK]": 4)", R"("[MASK]": 4000)", "do not belong together"},
           {"tokenizer.json", "BertNormalizer", "NFKC", "normalizer.type"},
           {"tokenizer.json", "BertPreTokenizer", "Whitespace", "pre_tokenizer.type"},
           {"tokenizer.json", R"(word": 100)", R"(word": 5)", "max_input_chars_per_word"},
           {"tokenizer.json", R"("id": "[CLS]")", R"("id": "[MASK]")", "post_processor.single"},
           {"tokenizer_config.json", "{", R"({"do_basic_tokenize": false,)", "do_basic_tokenize"},
           {"tokenizer_config.json", "{", R"({"never_split": ["a-b"],)", "never_split"},
           {"tokenizer_config.json", "{", R"({"word_tokenizer_type": "mecab",)", "mecab"},
           {"tokenizer_config.json", "BertTokenizer", "BertJapaneseTokenizer",
            "only BertTokenizer"}}) {
    EXPECT_TRUE(refuses([&](const TinyCopy& f) { f.edit(row[0], row[1], row[2]); }, {row[3]}));
  }
  const auto japanese = [](const TinyCopy& folder) {
    folder.remove("tokenizer_config.json");
    folder.edit("config.json", "{", R"({"tokenizer_class": "BertJapaneseTokenizer",)");
  };
  EXPECT_TRUE(refuses(japanese, {"/config.json", "BertJapaneseTokenizer"}));
  const auto cased = [](const TinyCopy& folder) {
    folder.remove("tokenizer_config.json");
    folder.edit("tokenizer.json", R"("lowercase": true)", R"("lowercase": false)");
  };
  EXPECT_TRUE(refuses(cased, {"normalizer.lowercase", "do_lower_case"}));
  for (const char* name : {"encoder.layer.1.output.dense.bias", "pooler.dense.weight"})
    EXPECT_TRUE(
        refuses([&](const TinyCopy& f) { rewrite_weights(f, without(name)); }, {"lacks", name}));
  const auto pickle = [](const TinyCopy& folder) {
    folder.remove("model.safetensors");
    folder.write("pytorch_model.bin", "PK");
  };
  EXPECT_TRUE(refuses(pickle, {"pickle", "save_pretrained"}));
}

TEST(BertFolder, IsSavedAsTransformersSavesItWholeOrNotAtAll) {
  const ScratchFolder scratch;
  const std::string out = scratch.path() + "/out";
  const BertFolder tiny(kTiny, {.max_length = 20});
  const Model model = tiny.classifier();
  save_bert(model, out + "/");
  const SafetensorsFile ours(out + "/model.safetensors");
  const SafetensorsFile theirs(kTiny + "/model.safetensors");
  ASSERT_EQ(ours.names(), theirs.names());
  for (const std::string& name : ours.names())
    EXPECT_TRUE(same(ours.read(name), theirs.read(name), 0));
  const std::string encoding = encoding_json(*tiny.encoding());
  EXPECT_EQ(encoding_json(*BertFolder(out).encoding()), encoding);
  EXPECT_EQ(encoding_json(parse_encoding(encoding, "again")), encoding);
  {
    const FileSizeLimit full(2000);
    EXPECT_TRUE(throws<Error>([&] { save_bert(tiny.encoder(), out); }, {"is not saved"}));
  }
  EXPECT_TRUE(BertFolder(out).has_head());
  save_bert(tiny.encoder(), out);
  EXPECT_FALSE(BertFolder(out).has_head());
  EXPECT_EQ(names_in(scratch.path()), Words{"out"});
  scratch.write("out/notes.txt", "mine");
  EXPECT_TRUE(throws<InputError>([&] { save_bert(model, out); }, {"notes.txt"}));
}

}  // namespace
}  // namespace surefit::testing
