"""Finds the address of a compiled function, and checks its signature."""

import _ctypes
import ctypes
import re
from typing import Any

_SIGNATURE = "double f(const double *x, const double *y, intptr_t n)"
_LENGTH_TYPES = {
    "intptr_t", "ssize_t", "size_t", "ptrdiff_t", "Py_ssize_t", "npy_intp", "int64_t", "long",
    "longlong", "unsignedlong", "ulong", "ulonglong", "int", "int32_t",
}  # fmt: skip


def as_callback(function: Any) -> Any:
    """Return (address, user data) for a compiled `function`, and a Python callable unchanged."""
    if hasattr(function, "address") and hasattr(function, "ctypes"):  # a Numba cfunc
        function = function.ctypes
    if type(function).__name__ == "LowLevelCallable":
        return _unpack_capsule(tuple.__getitem__(function, 0), function.signature)
    if isinstance(function, _ctypes.CFuncPtr):
        names = [
            _get_c_type_name(c_type) for c_type in (function.restype, *(function.argtypes or ()))
        ]
        return _check_signature(
            ctypes.cast(function, ctypes.c_void_p).value, f"{names[0]}({','.join(names[1:])})"
        )
    if type(function).__module__ == "_cffi_backend":
        import cffi

        ffi = cffi.FFI()
        return _check_signature(int(ffi.cast("uintptr_t", function)), ffi.typeof(function).cname)
    if not callable(function):
        raise TypeError(f"function must be callable, not {function!r}")
    return function


def _get_c_type_name(c_type: Any) -> str:
    name = getattr(c_type, "__name__", "void").replace("c_void_p", "void*")
    return re.sub(r"^LP_(.*)", r"\1*", name).removeprefix("c_")


def _unpack_capsule(capsule: Any, signature: str) -> tuple[int, int | None]:
    def call_c_api(name: str, *arguments: Any) -> Any:
        types: list[Any] = [ctypes.py_object, ctypes.c_char_p][: 1 + len(arguments)]
        return ctypes.PYFUNCTYPE(ctypes.c_void_p, *types)((name, ctypes.pythonapi))(
            capsule, *arguments
        )

    address = call_c_api("PyCapsule_GetPointer", signature.encode())
    return _check_signature(address, signature, call_c_api("PyCapsule_GetContext") or 0)


def _check_signature(
    address: int | None, signature: str, user_data: int = 0
) -> tuple[int, int | None]:
    """Return (address, user data), or raise a TypeError for a `signature` that would crash."""
    normalized = re.sub(r"\bconst\b|\s|\(\*\)", "", signature)
    match = re.fullmatch(
        r"double\((?:double|void)\*,(?:double|void)\*,(\w+)(,void\*)?\)", normalized
    )
    if not address or not match or match[1] not in _LENGTH_TYPES:
        raise TypeError(f"a compiled function must be {_SIGNATURE}, not {signature}")
    return address, user_data if match[2] else None
