#include "io/image/image.h"

#include <fmt/format.h>
#include <zlib.h>

#include <array>
#include <filesystem>
#include <random>
#include <sstream>

#include "data/image/image_folder.h"
#include "images/reading.h"
#include "io/image/pixels.h"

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

/// One row of `values`, in PNG's colour type 0 (grey), 2 (RGB), 3 (palette), 4 (grey and alpha)
/// or 6.
std::string png_row(int type, int depth, const std::vector<int>& values,
                    const std::map<std::string, std::string>& more = {}) {
  const auto chunk = [](const std::string& name, const std::string& data) {
    const std::string body = name + data;
    return big_endian(data.size()) + body +
           big_endian(crc32(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
  };
  std::string row(1, '\0');
  for (const int value : values) row += big_endian(value).substr(depth == 16 ? 2 : 3);
  uLongf size = compressBound(row.size());
  std::string packed(size, '\0');
  compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<Bytef*>(row.data()),
           row.size());
  const std::size_t width = values.size() / std::array{1, 0, 3, 1, 2, 0, 4}.at(type);
  const std::string header = big_endian(width) + big_endian(1) + static_cast<char>(depth) +
                             static_cast<char>(type) + std::string(3, '\0');
  std::string bytes = "\x89PNG\r\n\x1a\n" + chunk("IHDR", header);
  for (const auto& [name, data] : more) bytes += chunk(name, data);
  return bytes + chunk("IDAT", packed.substr(0, size)) + chunk("IEND", "");
}

using Pixels = std::vector<std::uint8_t>;

TEST(Image, DrawingsStandOutFromTheirBackground) {
  for (const int ink : {0, 255}) {
    const Pixels expected = ink == 0 ? Pixels{255, 204, 0} : Pixels{0, 51, 255};
    const int deep = ink * 257;
    for (const std::string& bytes :
         {png_row(6, 8, {ink, ink, ink, 0, ink, ink, ink, 51, ink, ink, ink, 255}),
          png_row(4, 8, {ink, 0, ink, 51, ink, 255}),
          png_row(4, 16, {deep, 0, deep, 51 * 257, deep, 65535}),
          png_row(3, 8, {0, 1, 2},
                  {{"PLTE", std::string(9, static_cast<char>(ink))},
                   {"tRNS", std::string("\0\x33\xff", 3)}})}) {
      EXPECT_EQ(decoded(bytes, {1, 3, 1}), bytes_of(expected));
      const std::string colours = decoded(bytes, {1, 3, 3});
      EXPECT_EQ((std::string{colours[0], colours[4], colours[8]}), bytes_of(expected));
    }
  }
  // An alpha of 0 throughout hides nothing.
  EXPECT_EQ(decoded(png_row(4, 8, {9, 0, 70, 0}), {1, 2, 1}), bytes_of(Pixels{9, 70}));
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

// A BMP file may lack the padding of its last row, and a GIF file what follows its first frame.
TEST(Image, EveryCutInThePixelsOfOtherFormatsIsRefused) {
  for (const char* name :
       {"lossy.webp", "animated.webp", "rgb.bmp", "palette.bmp", "palette.gif"}) {
    const std::string whole = fixture(name);
    for (std::size_t size = kImageSignatureBytes; size < whole.size() - 3; ++size) {
      ASSERT_TRUE(refused(whole.substr(0, size), {"cut short"})) << name << ' ' << size;
    }
  }
}

TEST(Image, CropsToAspectRatioAsTorchvisionDoes) {
  const PixelRules rules{.crop_to_aspect_ratio = true, .bicubic = true};
  const std::string own = decoded(fixture("rgb.png"));
  std::string from_file, from_pixels;
  for (const ImageShape& shape : {ImageShape{4, 4, 3}, ImageShape{11, 11, 3}}) {
    std::vector<std::uint8_t> pixels(shape.bytes());
    decode_image(fixture("rgb.png"), shape, pixels.data(), rules);
    from_file += bytes_of(pixels);
    fit_image(reinterpret_cast<const std::uint8_t*>(own.data()), {6, 9, 3}, shape, pixels.data(),
              rules);
    from_pixels += bytes_of(pixels);
  }
  EXPECT_EQ(from_file, fixture("crops.bin"));
  EXPECT_EQ(from_pixels, from_file);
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
  EXPECT_TRUE(refused(fixture("other.tiff"), {"TIFF", "convert"}));
  EXPECT_TRUE(refused(fixture("palette.bmp").replace(30, 1, "\1"), {"BMP", "compressed"}));
  EXPECT_TRUE(refused("<html>Not found", {"<html>"}));
}

TEST(Image, ResizingKeepsAFlatImageFlat) {
  std::mt19937 random(1);
  const auto side = [&] { return static_cast<std::int64_t>(1 + random() % (1U << random() % 9)); };
  for (int trial = 0; trial < 300; ++trial) {
    const ImageShape from{side(), side(), 3}, to{side(), side(), 3};
    const std::vector<std::uint8_t> flat(from.bytes(), trial % 2 == 0 ? 255 : random());
    std::vector<std::uint8_t> result(to.bytes());
    resize(flat.data(), from, {static_cast<double>(from.height), static_cast<double>(from.width)},
           to, result.data());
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

TEST_F(ImageFolder, ReadsACamerasPhotosSmaller) {
  // A black BMP image of one bit for each pixel, 1,536 high and 2,048 wide.
  std::string photo = fixture("one_bit.bmp").substr(0, 62);
  photo.replace(18, 8, std::string("\0\x08\0\0\0\x06\0\0", 8)).append(1536 * 2048 / 8, '\0');
  for (const char* name : {"cat/1.bmp", "cat/2.bmp", "dog/3.bmp"}) folder.write(name, photo);
  EXPECT_EQ(types_of(open()), "uint8[256, 341, 3] int32[]");
  EXPECT_TRUE(reports(open(), "images-converted", {"[256, 341, 3]", "[1536, 2048, 3]"}));
  EXPECT_EQ(types_of(open({.image = {1536, 2048}})), "uint8[1536, 2048, 3] int32[]");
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
  add("dog/aa.tif", "other.tiff");
  EXPECT_TRUE(throws<InputError>([&] { open(); }, {"dog/aa.tif: ", "TIFF"}));
  std::filesystem::create_symlink("gone", folder.path() + "/dog/ab.png");

  const OpenedReader skipped = open({.on_bad_sample = OnBadSample::Skip});
  EXPECT_EQ(origins(skipped), in_order);
  EXPECT_EQ(read_all<std::int32_t>(skipped, 1), (Labels{0, 1, 1, 1}));
  EXPECT_TRUE(reports(skipped, "samples-skipped", {"3 of 7", "cut.jpg", "aa.tif", "ab.png"}));

  const OpenedReader filled = open({.on_bad_sample = OnBadSample::Fill});
  EXPECT_EQ(read_all<std::int32_t>(filled, 1), (Labels{0, 0, 1, 1, 1, 1, 1}));
  EXPECT_EQ(read_sample(filled, 0)[0], std::string(std::size_t{6} * 9 * 3, '\0'));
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

TEST_F(ImageFolder, BadImagesToPredictKeepTheirPlaces) {
  const auto encoding = open().encoding;
  folder.write("cat/cut.jpg", fixture("photo.jpg").substr(0, 700));
  for (const OnBadSample policy : {OnBadSample::Skip, OnBadSample::Fill}) {
    const OpenedReader opened =
        open_image_folder({folder.path(), {.on_bad_sample = policy}, encoding, false});
    ASSERT_EQ(opened.reader->size(), 5);
    EXPECT_FALSE(opened.reader->is_readable(0));
    EXPECT_TRUE(opened.reader->is_readable(1));
    EXPECT_TRUE(reports(opened, "samples-unreadable", {"1 of 5", "cut.jpg"}));
  }
}

TEST_F(ImageFolder, SixteenBitImagesShareTheDepthThatTheyUse) {
  const ScratchFolder scans;
  for (int i = 0; i < 200; ++i) scans.write(fmt::format("a/{:03}.png", i), png_row(0, 8, {3, 200}));
  scans.write("a/001.png", png_row(0, 16, {3, 200}));
  const auto read = [&](int sample) {
    return read_sample(open_image_folder({scans.path()}), sample)[0];
  };
  EXPECT_EQ(read(1), bytes_of(Pixels{3, 200}));

  scans.write("a/002.png", png_row(0, 16, {160, 4095}));
  EXPECT_EQ(read(2), bytes_of(Pixels{10, 255}));
  EXPECT_EQ(read(1), bytes_of(Pixels{0, 12}));  // A dark image stays darker.
  const OpenedReader opened = open_image_folder({scans.path()});
  EXPECT_TRUE(reports(opened, "images-16-bit", {"of 12", "from 8 to 12"}));
  const auto read_by = [&](const Encoding& encoding, const std::string& bytes) {
    return read_sample(
        open_image_folder(
            {folder.write("x.png", bytes), {}, std::make_shared<Encoding>(encoding), false}),
        0)[0];
  };
  Encoding encoding = *opened.encoding;
  EXPECT_EQ(read_by(encoding, png_row(0, 16, {160, 800})), bytes_of(Pixels{10, 50}));
  EXPECT_EQ(read_by(encoding, png_row(0, 16, {0x1234, 0xf000})), bytes_of(Pixels{0x12, 0xf0}));
  encoding.pixels = {.truncates = true};
  EXPECT_EQ(read_by(encoding, png_row(0, 16, {160, 800})), bytes_of(Pixels{0, 3}));
  EXPECT_EQ(read_by(encoding, png_row(4, 8, {0, 0, 7, 255})), bytes_of(Pixels{0, 7}));
}

TEST_F(ImageFolder, ClassesAreFoundHoweverTheirNamesAreSpelt) {
  for (const char* name : {"caf\xe8/1.png", "caf\xe9/1.png", "the\u0301/1.png"})
    add(name, "rgb.png");
  const auto encoding = std::make_shared<Encoding>(*open().encoding);
  EXPECT_EQ(encoding->classes, (Names{"caf\\xe8", "caf\\xe9", "cat", "dog", "the\u0301"}));
  const ScratchFolder test;
  for (const char* name : {"caf\xe9/1.png", "th\u00e9/1.png"}) test.write(name, fixture("rgb.png"));
  const auto labels = [&] {
    return read_all<std::int32_t>(open_image_folder({test.path(), {}, encoding}), 1);
  };
  EXPECT_EQ(labels(), (Labels{1, 4}));
  encoding->classes[1] = "caf\ufffd";
  EXPECT_EQ(labels(), (Labels{1, 4}));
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
