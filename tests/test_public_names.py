import inspect

import pytest

import tangentscope

FUNCTIONS = [name for name in tangentscope.__all__ if name[0].islower()]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_documents_each_argument_its_result_and_an_example(name):
    function = getattr(tangentscope, name)
    text = inspect.getdoc(function)
    assert [
        each for each in inspect.signature(function).parameters if f"{each}: " not in text
    ] == []
    assert ("Returns:" in text, ">>>" in text) == (True, True)
