"""`surefit.load` gives samples in memory the answers that the command gives their files."""

import csv
import datetime
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import surefit

ROOT = Path(__file__).parents[2]
COMMAND = ROOT / "build/surefit"
STORED = ROOT / "tests/stored/0.1.0"

pytestmark = pytest.mark.skipif(not COMMAND.exists(), reason="the command is not built")


@pytest.fixture(autouse=True)
def _in_a_folder_on_the_cpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SUREFIT_DEVICE", "cpu")


def run(*arguments):
    done = subprocess.run([COMMAND, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def train(data, layers, *flags):
    listed = [{"class_name": name, "config": config} for name, config in layers]
    Path("m.json").write_text(
        json.dumps({"class_name": "Sequential", "config": {"layers": listed}})
    )
    run("train", "m.json", "--data", data, "--seed", "1", "--out", "m.keras", *flags)
    return surefit.load("m.keras")


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def by_command(model, data, columns, *flags):
    run("predict", model, "--data", data, "--out", "out.csv", *flags)
    return np.array([[row[c] or "nan" for c in columns] for row in read_rows("out.csv")], "float32")


def houses():
    return [
        {
            "id": 900 + 3 * i,
            "sold": datetime.date(2023, 1, 1) + datetime.timedelta(9 * i),
            "area": None if i % 7 == 2 else 40 + i * 1.125,
            "weight": f"{i % 9} kg",
            "zip": ["01234", "75001"][i % 2],
            "garden": i % 3 == 0,
            "price": 1.5 * i,
            "rent": 0.25 * i,
        }
        for i in range(40)
    ]


@pytest.fixture
def house_model():
    write_rows("houses.csv", houses())
    return train("houses.csv", [("Dense", {"units": 2})], "--label", "price", "--label", "rent")


def test_rows_in_every_form(house_model):
    assert house_model.input_names == ["sold", "area", "weight", "zip", "garden"]
    assert house_model.label_names == ["price", "rent"]
    expected = by_command("m.keras", "houses.csv", ["price", "rent"], "--id", "id")
    assert [row["id"] for row in read_rows("out.csv")] == [str(row["id"]) for row in houses()]

    columns = {name: [row[name] for row in houses()] for name in houses()[0]}
    arrays = {
        **columns,
        "sold": np.array(columns["sold"], "datetime64[ns]"),
        "area": np.array(columns["area"], "float32"),
        "zip": np.array(columns["zip"], "int64"),
    }
    in_order = [[row[name] for name in house_model.input_names] for row in houses()]
    for rows in (houses(), read_rows("houses.csv"), columns, arrays, in_order, "houses.csv"):
        np.testing.assert_array_equal(house_model.predict(rows), expected)
    np.testing.assert_allclose(house_model.predict(houses()[2]), expected[2:3], rtol=1e-5)


def test_a_data_frame(house_model):
    pandas = pytest.importorskip("pandas")
    expected = by_command("m.keras", "houses.csv", ["price", "rent"])
    frame = pandas.read_csv("houses.csv", parse_dates=["sold"])
    for rows in (frame, frame.convert_dtypes(), frame.set_index("sold"), list(frame.itertuples())):
        np.testing.assert_array_equal(house_model.predict(rows), expected)
    np.testing.assert_allclose(house_model.predict(frame.iloc[2]), expected[2:3], rtol=1e-5)


def test_mistakes_in_rows_are_named(house_model):
    row = houses()[0]
    for rows, message in [
        ({"area": 1}, 'no column "sold"'),
        ([row, {**row, "weight": "3 km"}], 'row 2, column "weight"'),
        ({**row, "sold": "01/02/2024"}, "date_order"),
        ({"area": [1, 2], "zip": [1]}, "one length"),
        ([[1, 2]], "5 inputs in order"),
        ([], "at least one row"),
    ]:
        with pytest.raises(surefit.InputError, match=message):
            house_model.predict(rows)
    with pytest.raises(surefit.InputError, match="not named classes"):
        house_model.predict_classes(row)
    with pytest.warns(RuntimeWarning, match="unseen-categories"):
        house_model.predict({**row, "zip": "99999"})
    np.testing.assert_array_equal(
        house_model.predict({**row, "sold": "01/02/2024"}, date_order="dmy"),
        house_model.predict({**row, "sold": "2024-02-01"}),
    )


def test_keras_gives_the_same_and_keeps_the_encoding(house_model, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "surefit")
    import keras_surefit  # noqa: F401, I001
    import keras

    loaded = keras.saving.load_model("m.keras")
    inputs = surefit.data.from_samples(houses()[:2], house_model.encoding)
    expected = house_model.predict(houses()[:2])
    np.testing.assert_allclose(loaded.predict(inputs, verbose=0), expected, rtol=1e-5)
    loaded.save("again.keras")
    np.testing.assert_array_equal(surefit.load("again.keras").predict(houses()[:2]), expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("name", "data"),
    [("mixed.keras", "mixed_new.csv"), ("text.keras", "text_new.csv"), ("bert", "bert_texts.csv")],
)
def test_what_the_release_stored(name, data):
    model = surefit.load(STORED / name)
    expected = by_command(STORED / name, STORED / data, model.class_names)
    rows = read_rows(STORED / data)
    np.testing.assert_array_equal(model.predict(rows), expected)
    assert model.predict_classes(rows) == [row["class"] for row in read_rows("out.csv")]
    if len(model.input_names) == 1:
        texts = [row.get("text", row.get("review")) for row in rows]
        np.testing.assert_array_equal(model.predict(texts), expected)
        np.testing.assert_allclose(model.predict(texts[0]), expected[:1], atol=1e-6)


def test_images_in_a_table_in_a_folder_and_in_memory():
    random = np.random.default_rng(0)
    Path("set/photos").mkdir(parents=True)
    names = [f"{i}.png" for i in range(4)] + ["4.jpg"]
    for name in names:
        Image.fromarray(random.integers(0, 256, (70, 90, 3), "uint8")).save(f"set/photos/{name}")
    write_rows("set/labels.csv", [{"file": n, "label": "ab"[i % 2]} for i, n in enumerate(names)])
    layers = [("Rescaling", {"scale": 0.004}), ("Flatten", {}), ("Dense", {"units": 2})]
    model = train("set", layers, "--image-size", "8x6")

    expected = by_command("m.keras", "set/photos", ["a", "b"])
    np.testing.assert_array_equal(by_command("m.keras", "set/labels.csv", ["a", "b"]), expected)
    paths = [Path("set/photos", name) for name in names]
    contents = [path.read_bytes() for path in paths]
    opened = [Image.open(io.BytesIO(each)) for each in contents]
    for images in (paths, contents, opened, {"file": paths}):
        np.testing.assert_array_equal(model.predict(images), expected)
    pixels = np.stack(opened[:4])
    for images in (pixels, list(pixels), pixels.astype("float32")):
        np.testing.assert_allclose(model.predict(images), expected[:4], atol=1e-6)
    for one in (pixels[0], opened[0], contents[0], str(paths[0])):
        np.testing.assert_allclose(model.predict(one), expected[:1], atol=1e-6)
    with pytest.raises(surefit.InputError, match="from 0 to 1"):
        model.predict(pixels / 255)
    with pytest.raises(surefit.InputError, match="image 2: "):
        model.predict([contents[0], b"no image"])

    paths[1].unlink()
    with pytest.raises(surefit.InputError, match=r'lists "1\.png", but there is no file'):
        surefit.data.open_train("set/labels.csv")
    with pytest.warns(RuntimeWarning, match="1 of 5 samples"):
        assert model.predict_classes("set/labels.csv", on_bad_sample="skip")[1] is None


def test_a_model_of_arrays_takes_only_arrays():
    model = surefit.load(STORED / "backend.keras")
    run("predict", STORED / "backend.keras", "--data", STORED / "backend.npz", "--out", "out.npy")
    x = np.load(STORED / "backend.npz")["x_train"]
    np.testing.assert_array_equal(model.predict(x), np.load("out.npy"))
    with pytest.raises(surefit.InputError, match="only arrays"):
        model.predict([{"a": 1}])


def test_loading_follows_no_link_and_needs_no_keras():
    with zipfile.ZipFile(STORED / "text.keras") as old, zipfile.ZipFile("m.keras", "w") as new:
        weights = io.BytesIO(old.read("model.weights.h5"))
        with h5py.File(weights, "r+") as file:
            file["other"] = h5py.ExternalLink("other.h5", "/")
        for name in old.namelist():
            new.writestr(name, weights.getvalue() if name.endswith(".h5") else old.read(name))
    with pytest.raises(surefit.InputError, match="other: is a link"):
        surefit.load("m.keras")

    script = (
        f"import sys; sys.path.insert(0, {str(ROOT / 'python')!r}); import surefit;"
        f"surefit.load({str(STORED / 'text.keras')!r}).predict('good');"
        "assert not {'keras', 'pandas', 'PIL'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
