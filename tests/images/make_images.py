"""Writes tests/images/files: tiny images, and the pixels that Pillow finds in them.

    python tests/images/make_images.py    # needs Pillow and NumPy

expected.txt has a line for each case: the file, the height, width and channels asked for, and how
far a pixel may differ. expected.bin holds the cases' pixels, one after another.
"""

import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

FILES = Path(__file__).parent / "files"
MODES = {1: "L", 3: "RGB", 4: "RGBA"}
rng = np.random.default_rng(0)
lines, pixels = [], []


def noise(*shape, dtype=np.uint8):
    return rng.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def expect(name, channels=(1, 3, 4), size=None, tolerance=0, image=None):
    image = image or ImageOps.exif_transpose(Image.open(FILES / name))
    for count in channels:
        result = image.convert("RGBA" if image.has_transparency_data else "RGB")
        if count < 4 and result.mode == "RGBA":
            result = Image.alpha_composite(Image.new("RGBA", result.size, "white"), result)
        result = result.convert(MODES[count])
        if size:
            bands = [band.resize(size[::-1], Image.Resampling.BILINEAR) for band in result.split()]
            result = Image.merge(MODES[count], bands)
        lines.append(f"{name} {result.height} {result.width} {count} {tolerance}\n")
        pixels.append(result.tobytes())


def case(name, image, channels=(1, 3, 4), **options):
    image.save(FILES / name, **options)
    expect(name, channels)


def png_chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def write_rgb_png(name, array, interlaced):
    """Pillow reads interlaced and 16-bit colour files, but does not write them."""
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    passes = [*adam7, (1, 0, 2, 1)] if interlaced else [(0, 0, 1, 1)]
    stored = array.astype(array.dtype.newbyteorder(">"))
    rows = [b"\0" + row.tobytes() for y, x, dy, dx in passes for row in stored[y::dy, x::dx]]
    header = struct.pack(">IIBBBBB", *array.shape[1::-1], 8 * array.itemsize, 2, 0, 0, interlaced)
    chunks = {b"IHDR": header, b"IDAT": zlib.compress(b"".join(rows)), b"IEND": b""}
    body = b"".join(png_chunk(*chunk) for chunk in chunks.items())
    (FILES / name).write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    expect(name, [3])


def write_masked_bmp(name, array):
    """With alpha and the top row first, as Pillow reads but does not write."""
    height, width, _ = array.shape
    masks = struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    header = struct.pack("<IiiHHI20x", 108, width, -height, 1, 32, 3) + masks + bytes(52)
    start = b"BM" + struct.pack("<III", 122 + array.size, 0, 122)
    (FILES / name).write_bytes(start + header + array[..., [2, 1, 0, 3]].tobytes())
    expect(name, [3, 4])


def exif(orientation):
    tags = Image.Exif()
    tags.endian = "<>"[orientation % 2]
    tags[0x010F] = "maker"
    tags[0x0112] = orientation
    return tags


FILES.mkdir(exist_ok=True)
rgb, rgba = Image.fromarray(noise(6, 9, 3)), Image.fromarray(noise(6, 9, 4))
cmyk = Image.frombytes("CMYK", rgba.size, rgba.tobytes())

case("rgb.jpg", rgb, optimize=True)
case("grey.jpg", rgb.convert("L"), optimize=True)
case("progressive.jpg", rgb, [3], progressive=True)
case("standard_tables.jpg", rgb, [3])
case("cmyk.jpg", cmyk, optimize=True)
# The last byte of Adobe's segment says that the channels are YCCK.
ycck = bytearray((FILES / "cmyk.jpg").read_bytes())
ycck[ycck.index(b"Adobe") + 11] = 2
(FILES / "ycck.jpg").write_bytes(ycck)
expect("ycck.jpg", [3])
for turn in range(1, 9):
    case(f"orientation{turn}.jpg", rgb, [3], exif=exif(turn), optimize=True)

case("rgb.png", rgb)
case("rgba.png", rgba)
case("grey.png", rgb.convert("L"))
case("grey_alpha.png", rgba.convert("LA"))
case("one_bit.png", rgb.convert("1"), [1])
case("palette.png", rgb.quantize(7), [3])
case("palette_alpha.png", rgba.quantize(7), [3, 4])
case("orientation6.png", rgb, [3], exif=exif(6))
write_rgb_png("interlaced.png", noise(9, 10, 3), interlaced=True)
write_rgb_png("rgb16.png", noise(6, 9, 3, dtype=np.uint16), interlaced=False)
# Pillow clips 16-bit grey, though it takes the upper byte of 16-bit colour.
deep = noise(6, 9, dtype=np.uint16)
Image.fromarray(deep).save(FILES / "grey16.png")
expect("grey16.png", [1], image=Image.fromarray((deep >> 8).astype(np.uint8)))

for shape in [(3, 4), (1, 1), (6, 5), (13, 14), (11, 2)]:
    expect("rgba.png", size=shape)
# These are filtered along the other axis first, which rounds differently.
expect("rgb.png", [3], (2, 20), tolerance=1)
expect("orientation6.jpg", [3], (5, 4), tolerance=1)

# Large enough to be shrunk by 2, 4 and 8 as it is decoded, with sides that none of them divides.
photo = Image.fromarray(noise(3, 4, 3)).resize((203, 149), Image.Resampling.BICUBIC)
photo.save(FILES / "photo.jpg", quality=60, optimize=True)
for shape in [(30, 40), (15, 20), (8, 10)]:
    expect("photo.jpg", [3], shape, tolerance=4)

case("lossless.webp", rgba, lossless=True, exact=True)
case("lossy.webp", rgb, [3])
case("orientation6.webp", rgb, [3], exif=exif(6))
second = Image.fromarray(noise(6, 9, 3))
case("animated.webp", rgb, [3], save_all=True, append_images=[second], lossless=True)

case("rgb.bmp", rgb)
case("palette.bmp", rgb.quantize(7), [3])
case("grey.bmp", rgb.convert("L"), [1])
case("one_bit.bmp", rgb.convert("1"), [1])
write_masked_bmp("top_down_alpha.bmp", np.asarray(rgba))

case("palette.gif", rgb.quantize(7), [3, 4])
case("transparent.gif", rgb.quantize(7), [3, 4], transparency=2)
case("interlaced.gif", Image.fromarray(noise(19, 16, 3)).quantize(4), [3], interlace=True)
case("animated.gif", rgb.quantize(7), [3], save_all=True, append_images=[second.quantize(4)])

Image.new("RGB", (1, 1)).save(FILES / "other.tiff")

# As a backbone reads: the shorter side is resized by the bicubic filter, and the centre is cut out.
crops = [rgb.resize((6, 4), Image.Resampling.BICUBIC).crop((1, 0, 5, 4))]
crops.append(rgb.resize((16, 11), Image.Resampling.BICUBIC).crop((2, 0, 13, 11)))
(FILES / "crops.bin").write_bytes(b"".join(crop.tobytes() for crop in crops))

(FILES / "expected.txt").write_text("".join(lines))
(FILES / "expected.bin").write_bytes(b"".join(pixels))
