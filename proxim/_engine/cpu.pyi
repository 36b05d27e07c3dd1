from collections.abc import Callable
from enum import EnumMeta, IntEnum
from types import ModuleType

LEVEL: str
LEVELS: tuple[str, ...]
REQUIRED_FEATURES: dict[str, set[str]]
BASE_TARGETS: dict[str, str]
HAS_INT8_KERNELS: bool
f32: ModuleType
f64: ModuleType

def get_saved_registers(xcr0: int, system: str, release: str) -> set[str]: ...
def decode_cpuid_features(read_registers: Callable[[int, int], list[int]]) -> set[str]: ...
def detect_features() -> set[str]: ...
def read_l2_cache_size() -> int: ...

# The members are declared in _kernels/distance/terms.pxi.
class _TermType(EnumMeta):
    def __getattr__(cls, name: str) -> Term: ...

class Term(IntEnum, metaclass=_TermType):
    NO_TERM = 0
