FUNCTION_NAMES: tuple[str, ...]
OFFSETS: dict[str, int]
ADDRESSES: dict[str, int]
SIGNATURES: dict[str, str]
FORMATS: dict[str, int]
AGGREGATIONS: dict[str, int]
STATUS_MESSAGES: tuple[str, ...]
NO_MEMORY: int
RAISED: int
