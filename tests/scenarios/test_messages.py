"""An error names its parameter in the terms of the interface that shows it."""

import pickle
from pathlib import Path

import pytest

from scenarios.errors import InputError, add_error_prefix
from scenarios.messages import Message, Parameter, join_messages


def test_interpolations_are_formatted_as_in_an_f_string():
    assert str(Message(t"{3.14159:.2f} {'a'!r} {1234:,}")) == f"{3.14159:.2f} {'a'!r} {1234:,}"


def test_empty_messages_are_not_joined():
    assert str(join_messages(" ", ["a", "", Message(), t"{1}"])) == "a 1"


def test_error_keeps_its_parameters_and_paths_through_a_prefix_and_a_worker():
    path = Path("uploads", "log.csv")
    with pytest.raises(InputError) as raised, add_error_prefix(path):
        raise InputError(t"needs {Parameter('design', 'switchback')}.", "period")
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.parameter == "period"
    assert str(error) == f"{path}: `period`: needs `design='switchback'`."
    form_text = error.message.render(
        lambda parameter: parameter.name.title(), lambda file: file.name
    )
    assert form_text == "log.csv: Period: needs Design."


def test_user_text_that_looks_like_a_flag_is_not_rewritten():
    arm = "--shares"
    assert Message(t"no arm '{arm}'").render(lambda parameter: "field") == "no arm '--shares'"
