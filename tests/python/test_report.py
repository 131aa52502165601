"""A run's records, as TensorBoard's own reader and a real browser see them."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

os.environ["KERAS_BACKEND"] = "surefit"
pytest.importorskip("keras_surefit")
keras = pytest.importorskip("keras")
surefit = pytest.importorskip("surefit")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 4)).astype("float32")
Y = (X[:, :3] + RNG.normal(size=(90, 3))).argmax(1)
COMMAND = Path(__file__).parents[2] / "build/surefit"
MARKUP = "<img src=x onerror=alert(1)>"


def classifier(units=3, loss="sparse_categorical_crossentropy", activation="softmax", **options):
    keras.utils.set_random_seed(0)
    head = keras.layers.Dense(units, activation, name="head")
    model = keras.Sequential([keras.Input((4,)), head], name=options.pop("name", "net"))
    model.compile(keras.optimizers.SGD(0.25), loss, **options)
    return model


def events(folder):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    return reader.EventAccumulator(str(folder), {"scalars": 0, "histograms": 0}).Reload()


def scalars(folder, tag):
    return [(event.step, event.value) for event in events(folder).Scalars(tag)]


def page_of(folder):
    return (folder / "report.html").read_text()


def matrix_of(folder):
    cells = re.findall(r'<td class="(?:right|wrong|none)"[^>]*>([^<]*)', page_of(folder))
    return [int(cell.replace("·", "0")) for cell in cells]


def counted(truth, predicted, classes):
    return np.bincount(truth * classes + predicted, minlength=classes**2).tolist()


def test_tensorboard_reads_the_history_and_the_weights(tmp_path):
    model, seen = classifier(metrics=["accuracy"]), []
    live = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, _: (
            epoch == 1 and seen.extend(scalars(tmp_path / "train", "epoch_loss"))
        )
    )
    options = {"validation_split": 0.3, "validation_freq": 2, "callbacks": [live], "verbose": 0}
    history = model.fit(X, Y, epochs=4, run_dir=tmp_path, **options).history
    assert_allclose(seen, [(0, history["loss"][0])])
    for name in ("loss", "accuracy"):
        tag, held_out = f"epoch_{name}", history[f"val_{name}"]
        assert_allclose(scalars(tmp_path / "train", tag), list(enumerate(history[name])))
        assert_allclose(scalars(tmp_path / "validation", tag), [(1, held_out[0]), (3, held_out[1])])
    assert scalars(tmp_path / "train", "epoch_learning_rate")[0] == (0, 0.25)

    last = events(tmp_path / "train").Histograms("net/head/kernel/histogram")[-1]
    kernel, read = model.get_weights()[0].astype("float64"), last.histogram_value
    counts, edges = np.histogram(kernel, 30)
    assert (last.step, read.bucket) == (3, counts.tolist())
    assert_allclose([read.min, *read.bucket_limit], edges)
    assert_allclose([read.num, read.sum, read.sum_squares], [12, kernel.sum(), (kernel**2).sum()])


def test_what_a_callback_logs_is_recorded(tmp_path):
    def add(epoch, logs):
        logs.update(
            {"score": np.float32(epoch), "remark": "text", "each": np.ones(3)} if epoch % 2 else {}
        )

    adding = keras.callbacks.LambdaCallback(on_epoch_end=add)
    classifier().fit(X, Y, epochs=5, verbose=0, callbacks=[adding], run_dir=tmp_path)
    assert scalars(tmp_path / "train", "epoch_score") == [(1, 1), (3, 3)]


def test_a_run_that_goes_back_replaces_the_epochs_that_it_repeats(tmp_path):
    model = classifier()
    first = model.fit(X, Y, epochs=5, verbose=0, run_dir=tmp_path).history["loss"]
    again = model.fit(X, Y, epochs=4, initial_epoch=2, verbose=0, run_dir=tmp_path).history["loss"]
    assert_allclose(scalars(tmp_path / "train", "epoch_loss"), list(enumerate(first[:2] + again)))


def test_a_new_run_moves_the_records_of_the_last_aside(tmp_path):
    first = classifier().fit(X, Y, epochs=5, validation_split=0.2, verbose=0, run_dir=tmp_path)
    second = classifier().fit(X[::2], Y[::2], epochs=2, verbose=0, run_dir=tmp_path)
    for folder, run in ((tmp_path / "earlier-1", first), (tmp_path, second)):
        losses = list(enumerate(run.history["loss"]))
        assert_allclose(scalars(folder / "train", "epoch_loss"), losses)
        assert f"after {len(losses)} epochs" in page_of(folder)
    assert not list((tmp_path / "validation").iterdir())


def test_the_page_has_the_findings_of_the_readers(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("a,b,c,d,label\n" + "1,2,3,4,x\n2,1,,3,y\n0,1,2,2,z\n" * 10)
    with pytest.warns(RuntimeWarning):
        data = surefit.data.open_train(table, on_bad_sample="fill")
    classifier().fit(data, verbose=0, run_dir=tmp_path / "run")
    assert "samples-filled" in page_of(tmp_path / "run")


@pytest.mark.skipif(not COMMAND.exists(), reason="the command is not built")
def test_the_command_resumes_its_events_and_classifies_the_test_set(tmp_path):
    data, model, run = tmp_path / "data.npz", tmp_path / "model.json", tmp_path / "run"
    np.savez(data, x_train=X[:60], y_train=Y[:60], x_test=X[60:], y_test=Y[60:])
    model.write_text(classifier().to_json())
    command = [COMMAND, "train", model, "--data", data, "--run-dir", run, "--resume", "--json"]
    for epochs in ("2", "5"):
        done = subprocess.run([*command, "--epochs", epochs], capture_output=True, check=True)
    result = json.loads(done.stdout)
    losses = list(enumerate(result["history"]["loss"]))
    assert_allclose(scalars(run / "train", "epoch_loss"), losses, rtol=1e-6)
    assert "after 5 epochs, resumed after epoch 2" in page_of(run)
    assert "of 30 predictions, on the test data" in page_of(run)
    assert np.reshape(matrix_of(run), (3, 3)).sum(1).tolist() == np.bincount(Y[60:]).tolist()


@pytest.mark.parametrize("form", ["numbers", "one-hot", "binary", "logit", "iterable"])
def test_the_confusion_matrix_counts_the_predictions(tmp_path, form):
    model, y, truth = classifier(), Y, Y
    if form == "one-hot":
        model, y = classifier(loss="categorical_crossentropy"), np.eye(3)[Y]
    elif form in ("binary", "logit"):
        loss = keras.losses.BinaryCrossentropy(from_logits=form == "logit")
        model = classifier(1, loss, "sigmoid" if form == "binary" else None)
        y = truth = np.minimum(Y, 1)

    class Halves:
        def __iter__(self):
            return iter([(X[50:70], y[50:70]), (X[70:], y[70:])])

    held_out = Halves() if form == "iterable" else (X[50:], y[50:])
    model.fit(X[:50], y[:50], validation_data=held_out, epochs=3, verbose=0, run_dir=tmp_path)
    scores = model.predict(X[50:], verbose=0)
    predicted = (
        scores.argmax(1) if model.output_shape[1] > 1 else scores[:, 0] > 0.5 * (form == "binary")
    )
    assert matrix_of(tmp_path) == counted(truth[50:], predicted, truth.max() + 1)
    assert "on the validation data" in page_of(tmp_path)


@pytest.mark.parametrize("loss", ["mse", keras.losses.Huber()])
def test_a_regression_gets_a_plot_and_its_settings(tmp_path, loss):
    model = classifier(1, loss, None)
    model.fit(X, Y, batch_size=45, verbose=0, run_dir=tmp_path)
    errors, page = model.predict(X, verbose=0)[:, 0] - Y, page_of(tmp_path)
    shown = re.search(r"R² (\S+), MAE (\S+),", page).groups()
    expected = [1 - np.mean(errors**2) / Y.var(), np.abs(errors).mean()]
    assert_allclose([float(number) for number in shown], expected, rtol=1e-3)
    assert (page.count("h0"), 'id="confusion"' in page) == (len(X), False)
    assert "90 samples of float32[4]" in page
    assert "<td>45</td>" in page


def test_generators_get_no_matrix(tmp_path):
    batches = ((X, Y) for _ in range(9))
    classifier().fit(batches, steps_per_epoch=4, shuffle=False, verbose=0, run_dir=tmp_path)
    assert "no-confusion-matrix" in page_of(tmp_path)
    assert len(list(batches)) == 5


@pytest.mark.parametrize(
    ("error", "hook", "words"),
    [
        (KeyboardInterrupt(), "on_epoch_end", "Interrupted"),
        (OSError("no tea"), "on_epoch_begin", "OSError: no tea"),
        (OSError("no tea"), "on_train_end", "OSError: no tea"),
    ],
)
def test_a_run_that_raises_leaves_a_report(tmp_path, error, hook, words):
    def throw(*_, **__):
        raise error

    callback = keras.callbacks.LambdaCallback(**{hook: throw})
    with pytest.raises(type(error)):
        classifier().fit(X, Y, epochs=2, verbose=0, callbacks=[callback], run_dir=tmp_path)
    assert words in page_of(tmp_path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_run_that_diverges_reports_why(tmp_path):
    with pytest.raises(surefit.TrainingError):
        classifier(1, "mse", None).fit(X * 100, Y, epochs=50, verbose=0, run_dir=tmp_path)
    assert "Failed" in page_of(tmp_path)
    assert "<code>non-finite</code>" in page_of(tmp_path)


# The report allows no script, so a page around it does the measuring.
PROBE = """<body><script>
const seen = [];
for (const width of [360, 1200]) {
  const frame = Object.assign(document.createElement("iframe"), {width, src: "report.html"});
  frame.onload = () => {
    const page = frame.contentDocument, all = query => [...page.querySelectorAll(query)];
    const script = Object.assign(page.createElement("script"), {text: "document.title = 'ran'"});
    const foreign = all("script, img, link, [src], [href]").length;
    page.body.append(script);
    seen.push({
      foreign, title: page.title, classes: all(".matrix [scope=row] span").map(e => e.textContent),
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      lines: all(".plot path").map(e => e.getBoundingClientRect().width / width),
    });
    document.title = JSON.stringify(seen);
  };
  document.body.append(frame);
}
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_a_browser_draws_the_page_and_keeps_text_as_text(tmp_path):
    names = [MARKUP, "W" * 200, "花"]
    rows = [",".join(map(str, [*x, names[y]])) for x, y in zip(X, Y, strict=True)]
    (tmp_path / "table.csv").write_text("\n".join(["a,b,c,d,label", *rows]))
    data = pytest.importorskip("surefit.data").open_train(tmp_path / "table.csv")
    model = classifier(name=MARKUP, metrics=[keras.metrics.SparseCategoricalAccuracy(name=MARKUP)])
    model.fit(data, validation_split=0.3, epochs=5, verbose=0, run_dir=tmp_path)
    (tmp_path / "probe.html").write_text(PROBE)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += [f"--user-data-dir={tmp_path / 'browser'}", "--dump-dom"]
    command = ["chromium", *flags, (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    phone, desktop = json.loads(html.unescape(re.search("<title>(.*)</title>", dom)[1]))
    for seen in (phone, desktop):
        assert (seen["title"], seen["classes"]) == (f"{MARKUP} · Surefit", data.class_names)
        assert (seen["foreign"], seen["overflow"], len(seen["lines"])) == (0, 0, 5)
        assert min(seen["lines"]) > 0.15
