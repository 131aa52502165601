"""Writes the TFRecord files in tests/images/files with TensorFlow, and some seeds for fuzzing.

python tests/images/make_records.py    # after make_images.py
"""

from pathlib import Path

import numpy as np
import tensorflow as tf

FILES = Path(__file__).parent / "files"


def feature(value):
    values = value if isinstance(value, list) else [value]
    if isinstance(values[0], bytes):
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))
    if isinstance(values[0], float):
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def write(name, rows, compression=""):
    with tf.io.TFRecordWriter(str(FILES / name), compression) as writer:
        for row in rows:
            features = tf.train.Features(feature={key: feature(row[key]) for key in row})
            writer.write(tf.train.Example(features=features).SerializeToString(deterministic=True))


table = [
    {"x": [0.5, -1.0], "count": -3, "colour": b"red", "label": 10, "price": 1.5},
    {"x": [1.5, 2.0], "count": 2**33, "colour": b"blue", "label": 2, "price": 2.0},
    {"x": [2.5, 6.5], "count": 300, "colour": b"red", "label": 10, "price": -4.25},
]
write("table.tfrecord", table)
write("table.tfrecord.gz", table, "GZIP")
write(
    "gaps.tfrecord",
    [
        {"x": [1.0, 2.0], "label": b"b"},
        {"label": b"a"},
        {"x": [float("nan"), 6.0], "label": b"b"},
        {"x": [3.0, 3.0], "label": b"a"},
    ],
)
write(
    "images.tfrecord",
    [
        {"image/encoded": (FILES / name).read_bytes(), "image/class/label": i, "id": name.encode()}
        for i, name in enumerate(["rgb.jpg", "rgb.png"])
    ],
)
write(
    "raw.tfrecord",
    [{"pixels": bytes(range(i, i + 18)), "height": 2, "width": 3, "label": i} for i in range(2)],
)

np.save(FILES / "columns.npy", np.asfortranarray(np.arange(24, dtype=">i2").reshape(4, 2, 3)))
(FILES / "rows.idx").write_bytes(bytes([0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 3, *range(6)]))
(FILES / "utf16.json").write_text('{"name": ["año", "\U0001f600", 1.5]}', "utf-16")
