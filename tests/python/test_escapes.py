"""Names from files reach Python's errors and warnings without their control characters."""

import pytest

surefit = pytest.importorskip("surefit")

NAME = "a\x1b[31m\nb\x9b\u202e"
SHOWN = r"a\u001b[31m\nb\u009b\u202e"


def test_an_error_escapes_a_files_name(tmp_path):
    with pytest.raises(surefit.InputError) as caught:
        surefit.data.open_train(tmp_path / f"{NAME}.csv")
    assert SHOWN in str(caught.value)


def test_a_warning_escapes_a_files_name(tmp_path):
    path = tmp_path / f"{NAME}.csv"
    path.write_text("x,label\n" + "1,a\n2,b\n" * 5 + ",a\n")
    with pytest.warns(RuntimeWarning) as caught:
        surefit.data.open_train(path, on_bad_sample="skip")
    assert any(SHOWN in str(warning.message) for warning in caught)
    assert all(str(warning.message).isprintable() for warning in caught)
