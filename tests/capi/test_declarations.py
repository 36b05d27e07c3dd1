"""The public declarations in proxim.h and capi.pxd agree with the compiled functions."""

import re
from pathlib import Path

import proxim as px
from proxim._capi import table

HEADER = Path(px.get_include(), "proxim.h").read_text()
PXD = Path(px.__file__).with_name("capi.pxd").read_text()

# The C types of a row's element and of a block's result, by the suffix of the function's name.
FORMAT_TYPES = {
    "f64": ("double", "double"),
    "f32": ("float", "float"),
    "bits": ("uint8_t", "double"),
}
HEADER_ONLY_FUNCTIONS = {"import", "status_message", "check"}


def parse_type(declaration, has_name=False):
    """Return the base type, whether it is const, and the pointer depth."""
    words = re.findall(r"\w+", declaration.replace("object", "PyObject"))
    is_const = "const" in words
    (base_type,) = [word for word in words[: len(words) - has_name] if word != "const"]
    return base_type, is_const, declaration.count("*") + ("object" in declaration)


def parse_declaration(result, parameters, has_names=True):
    return [parse_type(result), *(parse_type(text, has_names) for text in parameters.split(","))]


def get_compiled_types(name):
    result, parameters = table.SIGNATURES[name].rstrip(")").split("(")
    return parse_declaration(result, parameters, has_names=False)


def specialize_types(name, suffix):
    """Return the types of `name` without its format parameter, and with typed buffers."""
    element_type, result_type = FORMAT_TYPES[suffix]
    result, handle, _format, *parameters = get_compiled_types(name)
    return [result, handle] + [
        ((element_type if is_const else result_type) if base == "void" else base, is_const, depth)
        for base, is_const, depth in parameters
    ]


def test_header_table_matches_compiled_functions():
    struct = re.search(r"typedef struct proxim_api \{(.*?)\} proxim_api;", HEADER, re.S)[1]
    actual = [
        (name, parse_declaration(result, parameters))
        for result, name, parameters in re.findall(r"(\w+ \*?)\(\*(\w+)\)\((.*?)\);", struct, re.S)
    ]
    assert actual == [(name, get_compiled_types(name)) for name in table.FUNCTION_NAMES]


def test_pxd_matches_compiled_functions():
    expected = {}
    for name in table.FUNCTION_NAMES:
        if any(base == "void" and depth for base, _, depth in get_compiled_types(name)):
            expected |= {f"{name}_{key}": specialize_types(name, key) for key in FORMAT_TYPES}
        else:
            expected[name] = get_compiled_types(name)
    actual = {
        name: parse_declaration(result, parameters)
        for result, name, parameters in re.findall(r"(\w+\*?) proxim_(\w+)\((.*?)\)", PXD, re.S)
        if name not in HEADER_ONLY_FUNCTIONS
    }
    assert actual == expected
