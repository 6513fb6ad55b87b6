"""Element types, by PyTorch's name, and what each file format calls them."""

from dataclasses import dataclass

from porter.errors import PorterError


@dataclass(frozen=True)
class DType:
    name: str
    size: int
    ckpt: str | None
    safetensors: str | None
    torch_storage: str | None

    @property
    def is_float(self) -> bool:
        return "float" in self.name


_ALL = (
    DType("float64", 8, "Float64", "F64", "DoubleStorage"),
    DType("float32", 4, "Float32", "F32", "FloatStorage"),
    DType("float16", 2, "Float16", "F16", "HalfStorage"),
    DType("bfloat16", 2, "BFloat16", "BF16", "BFloat16Storage"),
    DType("float8_e4m3fn", 1, None, "F8_E4M3", None),
    DType("float8_e5m2", 1, None, "F8_E5M2", None),
    DType("int64", 8, "Int64", "I64", "LongStorage"),
    DType("int32", 4, "Int32", "I32", "IntStorage"),
    DType("int16", 2, "Int16", "I16", "ShortStorage"),
    DType("int8", 1, "Int8", "I8", "CharStorage"),
    DType("uint64", 8, "UInt64", "U64", None),
    DType("uint32", 4, "UInt32", "U32", None),
    DType("uint16", 2, "UInt16", "U16", None),
    DType("uint8", 1, "UInt8", "U8", "ByteStorage"),
    DType("bool", 1, "Bool", "BOOL", "BoolStorage"),
    DType("complex64", 8, None, "C64", "ComplexFloatStorage"),
    DType("complex128", 16, None, None, "ComplexDoubleStorage"),
)
BY_NAME = {dtype.name: dtype for dtype in _ALL}
BY_CKPT = {dtype.ckpt: dtype for dtype in _ALL if dtype.ckpt}
BY_SAFETENSORS = {dtype.safetensors: dtype for dtype in _ALL if dtype.safetensors}
BY_TORCH_STORAGE = {dtype.torch_storage: dtype for dtype in _ALL if dtype.torch_storage}

_CAST_TARGETS = {"fp64": "float64", "fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}


def cast_target(name: str) -> DType:
    full = _CAST_TARGETS.get(name, name)
    if full not in _CAST_TARGETS.values():
        raise PorterError(f"Cannot cast to {name!r}.", f"--dtype takes {', '.join(_CAST_TARGETS.values())}.")
    return BY_NAME[full]
