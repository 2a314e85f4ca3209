"""Reading the data in a pickle, without importing or calling anything that it names.

`pickle.Unpickler` is not used even in restricted form: NumPy's own constructors trust their arguments, so a
forged dtype could make them take bytes for pointers. Here the opcodes only fill plain containers, and arrays
are built from values that have been checked.
"""

import math
import pickletools
import re
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from outlearn.errors import OutlearnError

PERSISTENT = "persistent id"  # The name of the stub for something stored outside the pickle.

_LITERAL = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|STRING|UNICODE|BYTES|BYTEARRAY)\d?")
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_TUPLE_SIZES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


@dataclass(eq=False)
class Stub:
    """Stands for a class or function, or for an object that would have been made by calling one."""

    name: str  # "package.module.Name"
    args: tuple[Any, ...] = field(default=(), repr=False)
    state: Any = field(default=None, repr=False)  # For most objects, a dict of their attributes.


def load_plain(file: BinaryIO) -> Any:
    """The next pickle in the file: numbers, text, containers and NumPy arrays, and a `Stub` for all else."""
    machine = _Machine()
    try:
        for opcode, argument, _ in pickletools.genops(file):
            machine.run(opcode.name, argument)
        return machine.stack.pop()
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, MemoryError) as error:
        raise OutlearnError(f"a pickle in it is cut short or damaged ({error}); copy it again") from error


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._marked: list[list[Any]] = []  # The stacks below each mark.
        self._memo: dict[int, Any] = {}
        self._built: dict[Stub, Any] = {}  # An array is memoised as a stub, before its contents are known.

    def run(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        match opcode:
            case "MEMOIZE" | "PUT" | "BINPUT" | "LONG_BINPUT":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                value = self._memo[argument]
                stack.append(self._built.get(value, value) if isinstance(value, Stub) else value)
            case "MARK":
                self._marked.append(stack)
                self.stack = []
            case "TUPLE" | "LIST" | "DICT" | "FROZENSET" | "APPENDS" | "SETITEMS" | "ADDITEMS" | "POP_MARK":
                self.stack = self._marked.pop()
                if opcode in ("TUPLE", "FROZENSET"):
                    self.stack.append(tuple(stack) if opcode == "TUPLE" else frozenset(map(_key, stack)))
                elif opcode in ("LIST", "DICT"):
                    self.stack.append(stack if opcode == "LIST" else _fill({}, stack))
                elif opcode != "POP_MARK":
                    _fill(self.stack[-1], stack)
            case "APPEND" | "SETITEM":
                items = self._pop(1 if opcode == "APPEND" else 2)
                _fill(stack[-1], items)
            case "EMPTY_LIST" | "EMPTY_DICT" | "EMPTY_SET":
                stack.append([] if opcode == "EMPTY_LIST" else {} if opcode == "EMPTY_DICT" else set())
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(Stub(".".join(argument.split(" ") if argument else self._pop(2))))
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                function, args, *_ = self._pop(3 if opcode == "NEWOBJ_EX" else 2)
                stack.append(_call(function.name, tuple(args)))
            case "BINPERSID":
                stack.append(Stub(PERSISTENT, (stack.pop(),)))
            case "BUILD":
                state = stack.pop()
                if isinstance(stub := stack[-1], Stub):
                    stub.state = state
                    if re.fullmatch(r"numpy\._?core\.multiarray\._reconstruct", stub.name):
                        stack[-1] = self._built[stub] = _array(*state[-4:])
            case "POP":
                stack.pop()
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case _ if opcode in _TUPLE_SIZES:
                stack.append(tuple(self._pop(_TUPLE_SIZES[opcode])))
            case _ if opcode in _CONSTANTS or _LITERAL.fullmatch(opcode):
                stack.append(_CONSTANTS.get(opcode, argument))
            case _:
                raise ValueError(f"the opcode {opcode} is not supported")

    def _pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]


def _fill(container: Any, items: list[Any]) -> Any:
    """Add to a list, set or dict. A stub drops its items."""
    if isinstance(container, list):
        container.extend(items)
    elif isinstance(container, set):
        container.update(map(_key, items))
    elif isinstance(container, dict):
        container.update(zip(map(_key, items[::2]), items[1::2], strict=True))
    return container


def _key(value: Any) -> Any:
    """Hashing tuples within tuples can take for ever or overflow the stack, so a stub stands for them."""
    nested = isinstance(value, tuple) and any(isinstance(part, tuple) for part in value)
    return Stub("builtins.tuple", value) if nested else value


def _call(name: str, args: tuple[Any, ...]) -> Any:
    match name.replace("numpy.core.", "numpy._core.").replace("__builtin__.", "builtins."):
        case "collections.OrderedDict":
            return {_key(key): value for key, value in (args[0] if args else ())}
        case "collections.defaultdict":
            return {}
        case "_codecs.encode":  # How bytes are written before protocol 3.
            return args[0].encode("latin-1")
        case "builtins.bytes" if not args:
            return b""
        case "numpy._core.multiarray.scalar":
            value = _array((), args[0], False, args[1])
            return value[()] if isinstance(value, np.ndarray) else value
        case "numpy._core.numeric._frombuffer":
            value = _array(args[2], args[1], args[3] == "F", args[0])
            return value.transpose(args[4]) if args[3] == "K" and isinstance(value, np.ndarray) else value
    return Stub(name, args)


def plain_dtype(stub: Stub) -> np.dtype[Any] | None:
    """The dtype that a stub stands for, if it is one of numbers, text or objects."""
    if stub.name != "numpy.dtype" or not re.fullmatch(r"[biufcSUO]\d{1,8}", stub.args[0]):
        return None
    order = ">" if stub.state[1] == ">" else "<"
    return np.dtype(object if stub.args[0].startswith("O") else order + stub.args[0])


def _array(shape: tuple[int, ...], dtype_stub: Stub, fortran: bool, data: Any) -> np.ndarray | Stub:
    dtype = plain_dtype(dtype_stub)
    if dtype is None:
        return Stub("numpy.ndarray")
    if dtype.hasobject:  # These are listed in C order, whatever their layout was.
        return np.fromiter(data, object, len(data)).reshape(shape)
    data = data.encode("latin-1") if isinstance(data, str) else data
    if not isinstance(data, bytes | bytearray) or not all(isinstance(side, int) for side in shape):
        raise ValueError("an array holds no bytes")
    if len(data) != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"an array of shape {shape} holds {len(data)} bytes")
    if not dtype.itemsize:
        return np.array("", dtype) if not shape else Stub("numpy.ndarray")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C").copy()
