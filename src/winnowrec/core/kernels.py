"""The one compiled loop: adding a product of two sparse matrices into a dense one.

SciPy can only build such a product as a new sparse matrix, which takes several times as long. The
loop is compiled in memory on first use, in milliseconds. So it needs no compiler and no cache on
disk, and it spares a short command the second that Numba takes to start.
"""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from llvmlite import binding, ir
from scipy.sparse import csr_array

_INDEX, _FLOAT = ir.IntType(64), ir.FloatType()
_UNROLLED = 8  # entries in one turn of the inner loop
_compiling = threading.Lock()  # LLVM's global state is not safe in threads


def add_product(
    out: np.ndarray, left: csr_array, right: csr_array, scale: np.ndarray | None = None
) -> None:
    """`out += left @ right * scale` in 32-bit floats, where `scale` has a number for each column.

    A row's result does not depend on the other rows. The call releases the GIL.
    """
    height, width = out.shape
    if (height, left.shape[1], width) != (left.shape[0], *right.shape):
        raise ValueError(f"{left.shape} by {right.shape} does not give {out.shape}.")
    if out.dtype != np.float32 or not out.flags.carray:
        raise ValueError("The sum needs a writable array of 32-bit floats, in row order.")
    if not _may_compile():
        product = (left.astype(np.float32) @ right.astype(np.float32)).toarray()
        out += product if scale is None else product * np.asarray(scale, np.float32)
        return
    arrays = [out]
    for matrix in (left, right):
        arrays += map(np.ascontiguousarray, (matrix.indptr, matrix.indices))
        arrays.append(np.ascontiguousarray(matrix.data, np.float32))
    if scale is not None:
        arrays.append(np.ascontiguousarray(scale, np.float32).reshape(width))
    with _compiling:
        loop = _compiled(tuple(array.dtype for array in arrays))
    loop(height, width, *(array.ctypes.data for array in arrays))


@cache
def _may_compile() -> bool:
    """False where memory may not be made executable, as under systemd's MemoryDenyWriteExecute."""
    try:
        binding.check_jit_execution()
    except OSError:
        return False
    return True


def _source(dtypes: tuple[np.dtype, ...]) -> ir.Module:
    """The loop in LLVM's language, for the arrays of `add_product`."""
    cells = [_FLOAT if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize) for dtype in dtypes]
    signature = ir.FunctionType(ir.VoidType(), [_INDEX, _INDEX, *map(ir.PointerType, cells)])
    function = ir.Function(ir.Module(), signature, "add_product")
    code, (height, width, out, *arrays) = ir.IRBuilder(function.append_basic_block()), function.args
    left_indptr, left_indices, left_data, right_indptr, right_indices, right_data, *scale = arrays

    def read(array: ir.Value, at: ir.Value) -> ir.Value:
        value = code.load(code.gep(array, [at]))
        return value if value.type == _FLOAT else code.sext(value, _INDEX)

    def entries(indptr: ir.Value, row: ir.Value) -> tuple[ir.Value, ir.Value]:
        return read(indptr, row), read(indptr, code.add(row, _INDEX(1)))

    def add_terms(sums: ir.Value, weight: ir.Value, first: ir.Value, count: int) -> None:
        """All reads come before the writes, so that the processor can overlap them."""
        places = [code.add(first, _INDEX(offset)) for offset in range(count)]
        columns = [read(right_indices, at) for at in places]
        terms = [code.fmul(weight, read(right_data, at)) for at in places]
        if scale:
            terms = [code.fmul(t, read(scale[0], c)) for t, c in zip(terms, columns, strict=True)]
        for column, term in zip(columns, terms, strict=True):
            code.store(code.fadd(read(sums, column), term), code.gep(sums, [column]))

    with _for_range(code, _INDEX(0), height) as row:
        sums = code.gep(out, [code.mul(row, width)])
        first, last = entries(left_indptr, row)
        with _for_range(code, first, last) as outer:
            weight = read(left_data, outer)
            start, stop = entries(right_indptr, read(left_indices, outer))
            rest = code.sub(stop, code.urem(code.sub(stop, start), _INDEX(_UNROLLED)))
            after = code.add(outer, _INDEX(1))
            after = code.select(code.icmp_signed("<", after, last), after, outer)
            jump = code.sub(read(right_indptr, read(left_indices, after)), start)
            with _for_range(code, start, rest, _UNROLLED) as inner:
                for array in (right_indices, right_data):  # the next row, before it is needed
                    _prefetch(code, code.gep(array, [code.add(inner, jump)]))
                add_terms(sums, weight, inner, _UNROLLED)
            with _for_range(code, rest, stop) as inner:
                add_terms(sums, weight, inner, 1)
    code.ret_void()
    return function.module


def _prefetch(code: ir.IRBuilder, address: ir.Value) -> None:
    """Emit a request to read `address` into the cache. It cannot fault."""
    pointer, flag = ir.PointerType(ir.IntType(8)), ir.IntType(32)
    signature = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
    prefetch = code.module.declare_intrinsic("llvm.prefetch", fnty=signature)
    code.call(prefetch, [code.bitcast(address, pointer), flag(0), flag(3), flag(1)])


@contextmanager
def _for_range(
    code: ir.IRBuilder, start: ir.Value, stop: ir.Value, step: int = 1
) -> Iterator[ir.Value]:
    """Emit `for index in range(start, stop, step)` around the code that the block emits."""
    before, (test, body, after) = code.block, [code.append_basic_block() for _ in range(3)]
    code.branch(test)
    code.position_at_end(test)
    index = code.phi(_INDEX)
    index.add_incoming(start, before)
    code.cbranch(code.icmp_signed("<", index, stop), body, after)
    code.position_at_end(body)
    yield index
    index.add_incoming(code.add(index, _INDEX(step)), code.block)
    code.branch(test)
    code.position_at_end(after)


@cache
def _compiled(dtypes: tuple[np.dtype, ...]) -> Callable[..., None]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(_source(dtypes))), machine)
    engine.finalize_object()
    kinds = [ctypes.c_int64] * 2 + [ctypes.c_void_p] * len(dtypes)
    loop = ctypes.CFUNCTYPE(None, *kinds)(engine.get_function_address("add_product"))
    vars(loop)["engine"] = engine  # it owns the machine code
    return loop
