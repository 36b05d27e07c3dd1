"""Wrappers of the C API's functions that run both in Numba's compiled code and in plain Python.

Compiled calls find the table through their handle, so they embed no address and can be cached.
"""

import ctypes
import operator
import re
import threading
import weakref
from typing import Any, NoReturn, Self

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import (
    NativeValue,
    box,
    intrinsic,
    models,
    overload,
    register_jitable,
    register_model,
    typeof_impl,
    unbox,
)

from proxim._capi import table

_MESSAGES, _NO_MEMORY, _RAISED = table.STATUS_MESSAGES, table.NO_MEMORY, table.RAISED
_intrinsic: Any = intrinsic  # typed as Any because callers omit the `typing_context` parameter
_overload: Any = overload
_ADDRESS = cgutils.intp_t
_thread_state = threading.local()

# "void *" represents every pointer to anything but a Python object.
_CTYPES_TYPES: dict[str, Any] = {
    "void": None,
    "int": ctypes.c_int,
    "Py_ssize_t": ctypes.c_ssize_t,
    "double": ctypes.c_double,
    "void *": ctypes.c_void_p,
    "PyObject *": ctypes.py_object,
}
_NUMBA_TYPES: dict[str, Any] = {
    "void": types.none,
    "int": types.intc,
    "Py_ssize_t": types.intp,
    "double": types.float64,
    "void *": types.intp,
}


class Owner:
    """The owner of a reference to a proxim_rows."""

    _address: int
    _base: object  # the object that frees the handle, or None if `self` frees it

    @classmethod
    def _from_address(cls, address: int, base: object = None) -> Self:
        self = object.__new__(cls)
        self._set_address(address, base)
        return self

    def _set_address(self, address: int, base: object = None) -> None:
        self._address, self._base = address, base
        if base is None:
            weakref.finalize(self, _free_rows, address).atexit = False

    def __reduce__(self) -> NoReturn:
        raise TypeError("Rows hold addresses in this process; make them anew from the data")


class OwnerType(types.Type):
    """The Numba type of every handle, independent of its data and measure."""

    def __init__(self, cls: type[Owner]) -> None:
        self.cls = cls
        super().__init__(f"proxim.{cls.__name__}")


@typeof_impl.register(Owner)
def _get_owner_type(owner: Owner, context: Any) -> OwnerType:
    return OwnerType(type(owner))


@register_model(OwnerType)
class _OwnerModel(models.StructModel):
    def __init__(self, manager: Any, owner_type: OwnerType) -> None:
        members = [("meminfo", types.MemInfoPointer(types.voidptr)), ("address", types.intp)]
        super().__init__(manager, owner_type, members)


@unbox(OwnerType)
def _unbox_owner(owner_type: OwnerType, owner: Any, c: Any) -> Any:
    native = cgutils.create_struct_proxy(owner_type)(c.context, c.builder)
    address = c.pyapi.object_getattr_string(owner, "_address")
    with c.builder.if_then(cgutils.is_not_null(c.builder, address)):
        native.address = c.pyapi.number_as_ssize_t(address)
        c.pyapi.decref(address)
        meminfo = c.pyapi.nrt_meminfo_new_from_pyobject(cgutils.voidptr_t(None), owner)
        native.meminfo = c.builder.bitcast(meminfo, native.meminfo.type)
    return NativeValue(native._getvalue(), is_error=c.pyapi.c_api_error())


@box(OwnerType)
def _box_owner(owner_type: OwnerType, value: Any, c: Any) -> Any:
    native = cgutils.create_struct_proxy(owner_type)(c.context, c.builder, value)
    cls = c.pyapi.unserialize(c.pyapi.serialize_object(owner_type.cls))
    arguments = [
        c.pyapi.long_from_ssize_t(native.address),
        c.pyapi.nrt_meminfo_as_pyobject(c.builder.bitcast(native.meminfo, cgutils.voidptr_t)),
    ]
    owner = c.pyapi.call_method(cls, "_from_address", arguments)
    for reference in (cls, *arguments):
        c.pyapi.decref(reference)
    return owner


def _emit_call(builder: Any, name: str, result_type: Any, arguments: list[Any]) -> Any:
    """Emit a call of the function `name`. `arguments[0]` points to the address of the table."""

    def load_address(address: Any) -> Any:
        return builder.load(builder.inttoptr(address, _ADDRESS.as_pointer()))

    function = load_address(builder.add(load_address(arguments[0]), _ADDRESS(table.OFFSETS[name])))
    prototype = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(builder.inttoptr(function, prototype.as_pointer()), arguments)


def _emit_argument(context: Any, builder: Any, value: Any, numba_type: Any, c_type: str) -> Any:
    """Emit the conversion of `value` from `numba_type` to `c_type`."""
    if isinstance(numba_type, OwnerType):
        return cgutils.create_struct_proxy(numba_type)(context, builder, value).address
    if isinstance(numba_type, types.Array):
        array = context.make_array(numba_type)(context, builder, value)
        return builder.ptrtoint(array.data, _ADDRESS)
    if isinstance(numba_type, types.NoneType):
        return _ADDRESS(0)
    return context.cast(builder, value, numba_type, _NUMBA_TYPES[c_type])


def _convert_for_ctypes(value: Any, c_type: str) -> Any:
    if isinstance(value, Owner):
        return value._address
    if isinstance(value, np.ndarray) and c_type == "void *":
        return value.ctypes.data
    return value if value is None or c_type == "double" else int(np.intp(operator.index(value)))


def _parse_signature(name: str, known_types: dict[str, Any] = _CTYPES_TYPES) -> list[str]:
    """Return the C types of the result and parameters of `name`, as keys of `known_types`."""
    c_types = [c_type.strip() for c_type in re.split("[(,]", table.SIGNATURES[name].rstrip(")"))]
    return [
        "void *" if c_type.endswith("*") and c_type not in known_types else c_type
        for c_type in c_types
    ]


def get_gil_function(name: str) -> Any:
    """Return the C function `name` as a ctypes function that holds the GIL and can raise."""
    prototype = ctypes.PYFUNCTYPE(*(_CTYPES_TYPES[c_type] for c_type in _parse_signature(name)))
    return prototype(table.ADDRESSES[name])


def get_nogil_function(name: str) -> Any:
    """Return the C function `name` as a ctypes function that Numba can call by address."""
    known_types = _CTYPES_TYPES | {"double *": ctypes.POINTER(ctypes.c_double)}
    c_types = _parse_signature(name, known_types)
    return ctypes.CFUNCTYPE(*(known_types[c_type] for c_type in c_types))(table.ADDRESSES[name])


def make_c_function(name: str) -> Any:
    """Return a wrapper of the C function `name` for both plain Python and compiled code.

    The argument for a pointer is a handle, an array, an address or None.
    """
    function = get_gil_function(name)
    result_type, *parameter_types = _parse_signature(name)

    def call_from_python(*arguments: Any) -> Any:
        return function(*map(_convert_for_ctypes, arguments, parameter_types))

    @_intrinsic
    def emit_call(typing_context: Any, numba_types: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            values = cgutils.unpack_tuple(builder, values[0])
            arguments = [
                _emit_argument(context, builder, *argument)
                for argument in zip(values, numba_types, parameter_types, strict=True)
            ]
            if result_type == "void":
                _emit_call(builder, name, ir.VoidType(), arguments)
                return context.get_dummy_value()
            llvm_type = context.get_value_type(_NUMBA_TYPES[result_type])
            return _emit_call(builder, name, llvm_type, arguments)

        for numba_type, c_type in zip(numba_types, parameter_types, strict=True):
            if c_type == "Py_ssize_t" and not isinstance(numba_type, types.Integer):
                raise numba.TypingError(f"a row number or k must be an integer, not {numba_type}")
        return _NUMBA_TYPES[result_type](numba_types), generate_code

    def call_from_numba(*arguments: Any) -> Any:
        return emit_call(arguments)

    call_from_numba.__qualname__ = name  # Numba identifies functions by name when it links them.
    _overload(call_from_python, strict=False)(lambda *_: call_from_numba)
    return call_from_python


_free_rows = make_c_function("rows_free")


class _StoredError(Exception):
    """An exception class whose constructor raises the exception that this thread stored last.

    Compiled code raises this class. Numba instantiates it only if no `except` clause catches it,
    so the caller in Python receives the original exception.
    """

    def __init__(self) -> None:
        error = vars(_thread_state).pop("error", None)
        raise RuntimeError(_MESSAGES[_RAISED]) if error is None else error


def _store_exception(error: BaseException, traceback: Any = None) -> None:
    _thread_state.error = error.with_traceback(traceback)


@register_jitable
def check_status(status: int) -> None:
    """Raise the exception that corresponds to `status`, if any."""
    if status == _RAISED:
        _fetch_exception()
        raise _StoredError
    if status == _NO_MEMORY:
        raise MemoryError(_MESSAGES[_NO_MEMORY])
    if status:
        raise ValueError(_MESSAGES[status])


# The next three functions are the plain Python versions of the intrinsics below.


def _fetch_exception() -> None:
    """Clear Python's error indicator and store its exception. ctypes raises before this call."""


def adopt_handle(like: Owner, address: int) -> Any:
    """Return a new instance of `type(like)` that owns the handle at `address`."""
    return like._from_address(int(address))


def copy_from_address(out: Any, address: int) -> Any:
    """Fill the contiguous array `out` from the memory at `address`, and return it."""
    ctypes.memmove(out.ctypes.data, int(address), out.nbytes)
    return out


@_intrinsic
def _emit_fetch_exception(typing_context: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        api = context.get_python_api(builder)
        gil_state = api.gil_ensure()
        slots = [cgutils.alloca_once(builder, api.pyobj) for _ in range(3)]
        prototype = ir.FunctionType(ir.VoidType(), [api.pyobjptr] * 3)
        for name in ("PyErr_Fetch", "PyErr_NormalizeException"):
            builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), slots)
        error_type, error, traceback = map(builder.load, slots)
        with builder.if_then(cgutils.is_not_null(builder, error)):
            store = api.unserialize(api.serialize_object(_store_exception))
            # A NULL traceback terminates the argument list.
            api.decref(api.call_function_objargs(store, [error, traceback]))
            for reference in (store, error_type, error, traceback):
                api.decref(reference)
        api.err_clear()
        api.gil_release(gil_state)
        return context.get_dummy_value()

    return types.none(), generate_code


def _get_destructor(module: Any) -> Any:
    """Return the LLVM function that frees the handle whose address is stored in a meminfo."""
    prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _ADDRESS, cgutils.voidptr_t])
    function = cgutils.get_or_insert_function(module, prototype, "proxim_numba_rows_free")
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        builder = ir.IRBuilder(function.append_basic_block())
        address = builder.load(builder.bitcast(function.args[0], _ADDRESS.as_pointer()))
        _emit_call(builder, "rows_free", ir.VoidType(), [address])
        builder.ret_void()
    return function


@_intrinsic
def _emit_adopt_handle(typing_context: Any, like: Any, address: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        native = cgutils.create_struct_proxy(like)(context, builder)
        size = _ADDRESS(context.get_abi_sizeof(_ADDRESS))
        meminfo = context.nrt.meminfo_alloc_dtor(builder, size, _get_destructor(builder.module))
        memory = context.nrt.meminfo_data(builder, meminfo)
        builder.store(values[1], builder.bitcast(memory, _ADDRESS.as_pointer()))
        native.meminfo, native.address = meminfo, values[1]
        return native._getvalue()

    return like(like, types.intp), generate_code


@_intrinsic
def _emit_copy_from_address(typing_context: Any, out: Any, address: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(out)(context, builder, values[0])
        source = builder.inttoptr(values[1], cgutils.voidptr_t)
        cgutils.raw_memcpy(builder, array.data, source, array.nitems, array.itemsize)
        context.nrt.incref(builder, out, values[0])
        return values[0]

    return out(out, types.intp), generate_code


_overload(_fetch_exception, strict=False)(lambda: lambda: _emit_fetch_exception())
_overload(adopt_handle, strict=False)(
    lambda like, address: lambda like, address: _emit_adopt_handle(like, address)
)
_overload(copy_from_address, strict=False)(
    lambda out, address: lambda out, address: _emit_copy_from_address(out, address)
)
