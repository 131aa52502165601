import signal

import pytest


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c_interrupts():
    """A shell starts a job in the background with SIGINT ignored, and Python leaves it so.

    A test that presses Ctrl-C would then wait for ever, as would one in a process that it starts.
    """
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
