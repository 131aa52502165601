"""The names in a model reach the terminal without their control characters."""

import numpy as np
import pytest
from test_escapes import NAME, SHOWN
from test_keras_training import keras, layers, on_the_cpu, surefit  # noqa: F401

X = np.ones((4, 2), "float32")


@pytest.fixture(autouse=True)
def wide_terminal(monkeypatch):
    """A summary is cut off at the terminal's edge."""
    monkeypatch.setenv("COLUMNS", "220")


def assert_escaped(text):
    assert SHOWN in text
    assert not any(part in text for part in ("\x1b[31m", "\x9b", "\u202e"))


def forked(name=NAME):
    x = keras.Input((2,))
    first = layers.Dense(2, name=name)(x)
    return keras.Model(x, [first, layers.Add(name="sum")([first, x])], name=name)


def test_python_escapes_the_characters_that_the_engine_does():
    from surefit._terminal import escape_controls

    text = "".join(map(chr, range(1, 0x2100)))
    with pytest.raises(surefit.InputError) as caught:
        surefit.data.open_train("any.csv", on_bad_sample=text)
    assert escape_controls(text) in str(caught.value)


def test_a_summary(capsys):
    forked().summary(line_length=200, print_fn=print)
    forked().summary(line_length=200, expand_nested=True, show_trainable=True)
    assert_escaped(capsys.readouterr().out)


def test_a_summary_shows_markup_in_a_name_as_it_is(capsys):
    forked("[link=x]").summary(line_length=200, print_fn=print)
    assert "[link=x][0][0]" in capsys.readouterr().out


@pytest.mark.parametrize("verbose", [1, 2])
def test_the_progress_bar(verbose, capsys):
    model = forked()
    model.compile("sgd", ["mse", "mse"])
    assert f"{NAME}_loss" in model.fit(X, [X, X], verbose=verbose).history
    assert_escaped(capsys.readouterr().out)


def test_the_warning_of_an_eager_step():
    model = forked()
    model.get_layer(NAME).supports_jit = False
    with pytest.warns(RuntimeWarning) as caught:
        model.predict(X, verbose=0)
    assert_escaped(str(caught[0].message))
