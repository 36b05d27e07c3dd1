"""The annotations of the public functions describe the arguments that they accept."""

import inspect
import re
import typing

import numpy as np
import pytest

import proxim as px

EXPORTS = [getattr(module, name) for module in (px, px.cluster) for name in module.__all__]
FUNCTIONS = list(filter(inspect.isfunction, EXPORTS))


@pytest.mark.parametrize("function", [f for f in FUNCTIONS if "how" in f.__annotations__])
def test_literal_of_how_lists_the_accepted_values(function):
    parameters = inspect.signature(function).parameters.values()
    arguments = {p.name: np.eye(2) for p in parameters if p.default is p.empty} | {"how": "?"}
    if "measure" in arguments:
        arguments["measure"] = "cosine" if function is px.to_similarity else "cosine_similarity"
    with pytest.raises(ValueError, match="how must be one of") as error:
        function(**arguments)
    accepted_values = set(re.findall(r"'(\w+)'", str(error.value)))
    assert set(typing.get_args(function.__annotations__["how"])) == accepted_values
