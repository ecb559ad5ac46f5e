import numpy as np
import pytest

from irt_stan import threads


@pytest.mark.parametrize("cores", [1, 3])
def test_results_come_in_order_and_tasks_are_made_only_a_few_ahead(cores, monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: cores)
    made = []
    tasks = (made.append(n) or n for n in range(30))
    for number, square in enumerate(threads.in_threads(lambda n: n * n, tasks)):
        assert square == number**2
        assert len(made) <= number + cores + 1
    assert len(made) == 30


def test_an_error_in_a_task_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 2)
    with pytest.raises(ZeroDivisionError):
        list(threads.in_threads(lambda n: 1 / n, [2, 1, 0, 3]))


def test_tasks_ignore_the_numerical_errors_that_the_caller_does(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 2)
    with np.errstate(divide="ignore"):
        assert {*threads.in_threads(lambda _: np.geterr()["divide"], range(4))} == {"ignore"}
