#include "formats/image/image.h"

#include <zlib.h>

#include <filesystem>
#include <random>
#include <sstream>

#include "data/image/image_folder.h"
#include "formats/image/pixels.h"
#include "images/reading.h"

namespace surefit::testing {
namespace {

std::string decoded(const std::string& bytes, const ImageShape& shape = {6, 9, 3}) {
  std::string pixels(shape.bytes(), '?');
  decode_image(bytes, shape, reinterpret_cast<std::uint8_t*>(pixels.data()));
  return pixels;
}

::testing::AssertionResult refused(const std::string& bytes, const Names& parts) {
  return throws<InputError>([&] { decoded(bytes); }, parts);
}

std::string big_endian(std::uint32_t value) {
  std::string text;
  for (int shift = 24; shift >= 0; shift -= 8) text += static_cast<char>(value >> shift);
  return text;
}

TEST(Image, MatchesPillow) {
  std::istringstream cases(fixture("expected.txt"));
  const std::string expected = fixture("expected.bin");
  std::size_t place = 0;
  std::string name;
  ImageShape shape;
  int tolerance = 0;
  while (cases >> name >> shape.height >> shape.width >> shape.channels >> tolerance) {
    int worst = 0;
    for (const std::uint8_t pixel : decoded(fixture(name), shape)) {
      worst = std::max(worst, std::abs(pixel - static_cast<std::uint8_t>(expected.at(place++))));
    }
    EXPECT_LE(worst, tolerance) << name << ' ' << shape.height << ' ' << shape.width << ' '
                                << shape.channels;
  }
  EXPECT_EQ(place, expected.size());
}

TEST(Image, HeaderGivesTheUprightShape) {
  EXPECT_EQ(read_image_header(fixture("orientation6.jpg")).shape, (ImageShape{9, 6, 3}));
  EXPECT_EQ(read_image_header(fixture("cmyk.jpg")).shape, (ImageShape{6, 9, 3}));
  EXPECT_EQ(read_image_header(fixture("grey16.png")).shape, (ImageShape{6, 9, 1}));
  EXPECT_EQ(read_image_header(fixture("grey_alpha.png")).shape, (ImageShape{6, 9, 4}));
}

TEST(Image, EveryCutIsRefused) {
  for (const char* name : {"rgb.jpg", "progressive.jpg", "cmyk.jpg", "interlaced.png"}) {
    const std::string whole = fixture(name);
    for (std::size_t size = 8; size < whole.size(); ++size) {
      ASSERT_TRUE(refused(whole.substr(0, size), {"cut short"})) << name << ' ' << size;
    }
  }
}

TEST(Image, DamageIsRefusedAndPaddingIsNot) {
  const std::string jpeg = fixture("photo.jpg"), end = "\xff\xd9";
  const std::string body = jpeg.substr(0, jpeg.size() - 2);
  EXPECT_TRUE(refused(body.substr(0, body.size() - 300) + end, {"premature end"}));
  EXPECT_TRUE(refused(body + std::string(100, 'x') + end, {"extraneous bytes"}));
  EXPECT_EQ(decoded(body + std::string(100, '\0') + end), decoded(jpeg));
  EXPECT_EQ(decoded(jpeg + "a trailer"), decoded(jpeg));
  std::string png = fixture("rgb.png");
  png[png.size() - 40] ^= 1;
  EXPECT_TRUE(refused(png, {"PNG image cannot be decoded"}));
}

// Frames from video cameras leave the standard tables out.
TEST(Image, MissingTablesAreNotTheLastImages) {
  std::string jpeg = fixture("standard_tables.jpg");
  const std::string expected = decoded(jpeg);
  const std::size_t tables = jpeg.find("\xff\xc4");
  jpeg.erase(tables, jpeg.find("\xff\xda") - tables);
  decoded(fixture("photo.jpg"));
  EXPECT_EQ(decoded(jpeg), expected);
}

TEST(Image, AbsurdSizesAreRefusedByTheHeader) {
  const auto jpeg = [](std::uint32_t side) {
    std::string bytes = fixture("progressive.jpg");
    return bytes.replace(bytes.find("\xff\xc2") + 5, 4, big_endian(side << 16 | side));
  };
  const auto png = [](std::uint32_t side) {
    std::string bytes = fixture("rgb.png").replace(16, 8, big_endian(side) + big_endian(side));
    return bytes.replace(29, 4, big_endian(crc32(0, reinterpret_cast<Bytef*>(&bytes[12]), 17)));
  };
  for (const std::string& bytes : {jpeg(65000), png(65000), png(2'000'000'000)}) {
    EXPECT_TRUE(throws<InputError>([&] { read_image_header(bytes); }, {"at most 268435456"}));
  }
  for (const std::string& bytes : {jpeg(16000), png(16000)}) {
    EXPECT_TRUE(throws<InputError>([&] { read_image_header(bytes); }, {"16000", "cannot hold"}));
  }
}

TEST(Image, OtherFormatsAreNamed) {
  EXPECT_TRUE(refused(fixture("other.bmp"), {"BMP"}));
  EXPECT_TRUE(refused(fixture("other.gif"), {"GIF"}));
  EXPECT_TRUE(refused(fixture("other.tiff"), {"TIFF"}));
  EXPECT_TRUE(refused(fixture("other.webp"), {"WebP"}));
  EXPECT_TRUE(refused("<html>Not found", {"<html>"}));
}

TEST(Image, ResizingKeepsAFlatImageFlat) {
  std::mt19937 random(1);
  const auto side = [&] { return static_cast<std::int64_t>(1 + random() % (1U << random() % 9)); };
  for (int trial = 0; trial < 300; ++trial) {
    const ImageShape from{side(), side(), 3}, to{side(), side(), 3};
    const std::vector<std::uint8_t> flat(from.bytes(), trial % 2 == 0 ? 255 : random());
    std::vector<std::uint8_t> result(to.bytes());
    resize(flat.data(), from, {1.0 * from.height, 1.0 * from.width}, to, result.data());
    ASSERT_EQ(result, std::vector(to.bytes(), flat[0])) << trial;
  }
}

class ImageFolder : public ::testing::Test {
 protected:
  void SetUp() override {
    add("dog/b.JPG", "rgb.jpg");
    add("dog/a.jpg", "rgb.png");
    add("dog/Puppies/no_extension", "grey.jpg");
    add("cat/photo.jpeg", "photo.jpg");
  }
  void add(const std::string& name, const std::string& source) {
    folder.write(name, fixture(source));
  }
  OpenedReader open(const DataOptions& options = {}) {
    return open_image_folder({folder.path(), options});
  }

  ScratchFolder folder;
  const Names in_order{"cat/photo.jpeg", "dog/a.jpg", "dog/b.JPG", "dog/Puppies/no_extension"};
};

TEST_F(ImageFolder, ReadsClassesInOrderByContent) {
  const OpenedReader opened = open();
  EXPECT_TRUE(is_image_folder(folder.path()));
  EXPECT_EQ(opened.encoding->classes, (Names{"cat", "dog"}));
  EXPECT_EQ(origins(opened), in_order);
  EXPECT_EQ(types_of(opened), "uint8[6, 9, 3] int32[]");
  EXPECT_EQ(read_all<std::int32_t>(opened, 1), (Labels{0, 1, 1, 1}));
  EXPECT_EQ(read_sample(opened, 1)[0], decoded(fixture("rgb.png")));
  EXPECT_TRUE(reports(opened, "images-converted", {"[6, 9, 3]", "2 of 4", "[149, 203, 3]"}));
  EXPECT_EQ(types_of(open({.image = {4, 5, 1}})), "uint8[4, 5, 1] int32[]");
  EXPECT_TRUE(throws<InputError>([&] { open({.image = {4, 5, 2}}); }, {"1, 3 or 4"}));
  EXPECT_TRUE(throws<InputError>([&] { open({.image = {-4, 5}}); }, {"-4 high"}));
}

TEST_F(ImageFolder, ReportsWhatItPassesOver) {
  for (const char* name :
       {".DS_Store", "__MACOSX/cat/._a.jpg", "cat/Thumbs.db", "dog/._a.jpg", "fox/notes.txt"}) {
    folder.write(name, "stray");
  }
  add("loose.png", "rgb.png");
  add("cat/deep.png", "rgb16.png");
  const OpenedReader opened = open();
  EXPECT_EQ(opened.reader->size(), 5);
  EXPECT_TRUE(reports(opened, "stray-files",
                      {".DS_Store, __MACOSX, cat/Thumbs.db, dog/._a.jpg, fox/notes.txt"}));
  EXPECT_TRUE(reports(opened, "unlabelled-files", {"loose.png"}));
  EXPECT_TRUE(reports(opened, "empty-class", {"fox"}));
  EXPECT_TRUE(reports(opened, "images-16-bit", {"upper 8 bits"}));
}

TEST_F(ImageFolder, BadImagesFailOrAreSkippedOrFilled) {
  const std::string photo = fixture("photo.jpg");
  folder.write("cat/cut.jpg", photo.substr(0, photo.size() - 100));
  EXPECT_TRUE(throws<InputError>([&] { read_sample(open(), 0); }, {"cat/cut.jpg: ", "cut short"}));
  add("dog/aa.gif", "other.gif");
  EXPECT_TRUE(throws<InputError>([&] { open(); }, {"dog/aa.gif: ", "GIF"}));
  std::filesystem::create_symlink("gone", folder.path() + "/dog/ab.png");

  const OpenedReader skipped = open({.on_bad_sample = OnBadSample::Skip});
  EXPECT_EQ(origins(skipped), in_order);
  EXPECT_EQ(read_all<std::int32_t>(skipped, 1), (Labels{0, 1, 1, 1}));
  EXPECT_TRUE(reports(skipped, "samples-skipped", {"3 of 7", "cut.jpg", "aa.gif", "ab.png"}));

  const OpenedReader filled = open({.on_bad_sample = OnBadSample::Fill});
  EXPECT_EQ(read_all<std::int32_t>(filled, 1), (Labels{0, 0, 1, 1, 1, 1, 1}));
  EXPECT_EQ(read_sample(filled, 0)[0], std::string(6 * 9 * 3, '\0'));
  EXPECT_EQ(read_sample(filled, 1), read_sample(skipped, 0));
  EXPECT_TRUE(reports(filled, "samples-filled", {"3 of 7"}));
}

TEST_F(ImageFolder, OtherDataIsReadByTheTrainingSetsEncoding) {
  const auto encoding = open().encoding;
  const ScratchFolder test;
  const std::string file = test.write("dog/only.jpg", fixture("photo.jpg"));
  const OpenedReader opened = open_image_folder({test.path(), {}, encoding});
  EXPECT_EQ(types_of(opened), "uint8[6, 9, 3] int32[]");
  EXPECT_EQ(read_all<std::int32_t>(opened, 1), Labels{1});

  test.write("fox/new.png", fixture("rgb.png"));
  test.write("loose.png", fixture("rgb.png"));
  EXPECT_TRUE(throws<InputError>(
      [&] {
        open_image_folder({test.path(), {}, encoding});
      },
      {"no class \"fox\"", "cat, dog"}));
  EXPECT_EQ(origins(open_image_folder({test.path(), {}, encoding, false})),
            (Names{"loose.png", "dog/only.jpg", "fox/new.png"}));
  EXPECT_EQ(read_sample(open_image_folder({file, {}, encoding, false}), 0),
            Names{read_sample(opened, 0)[0]});
}

TEST_F(ImageFolder, RefusesWhatHasNoClassesOrNoEnd) {
  EXPECT_TRUE(throws<InputError>([&] { open_image_folder({folder.path() + "/cat"}); },
                                 {"for each class", "photo.jpeg"}));
  std::filesystem::create_directory_symlink("..", folder.path() + "/cat/again");
  EXPECT_TRUE(throws<InputError>([&] { open(); }, {"cat/again", "link back"}));
  const ScratchFolder texts;
  texts.write("good/1.txt", "BM is a fine start");
  EXPECT_FALSE(is_image_folder(texts.path()));
}

}  // namespace
}  // namespace surefit::testing
