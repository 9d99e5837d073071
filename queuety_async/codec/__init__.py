"""Values to JSON and back, by one rule: a value arrives equal, with its class, or is refused."""

from queuety_async.codec.differences import difference
from queuety_async.codec.encoding import MISFITS, check_size, decode, encode, to_plain
from queuety_async.codec.fingerprints import fingerprint
from queuety_async.codec.misfits import UnknownField
from queuety_async.codec.typed import JSON, Codec

__all__ = [
    "JSON",
    "MISFITS",
    "Codec",
    "UnknownField",
    "check_size",
    "decode",
    "difference",
    "encode",
    "fingerprint",
    "to_plain",
]
