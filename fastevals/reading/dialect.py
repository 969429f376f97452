"""How the bytes of a text file are to be read, and what its formats share."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import pyarrow as pa

from fastevals._errors import InputError, require_choice

HEAD_BYTES = 2**20
BACKSLASH, QUOTE = "\\", '"'


class Dialect(NamedTuple):
    """`escape` stands before a quote in a quoted cell. It is None if the user has not said."""

    encoding: str
    escape: str | None
    compression: str | None = None

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        encoding, escape = keywords.get("encoding") or "utf-8", keywords.get("escape")
        try:
            "".encode(encoding)  # unlike a lookup, this refuses codecs that are not for text
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{encoding=} is not known. Use one such as 'cp1252'.") from error
        if escape is not None:
            require_choice("escape", escape, (BACKSLASH, QUOTE))
        return cls(codecs.lookup(encoding).name, escape)

    def stream(self, file: pa.NativeFile, start: int = 0) -> pa.NativeFile:
        """The file as UTF-8, from its byte `start`."""
        whole = file.get_stream(0, file.size())  # with a position of its own
        plain = pa.CompressedInputStream(whole, self.compression) if self.compression else whole
        stream = pa.transcoding_input_stream(plain, self.encoding, "utf-8")
        stream.read(start)
        return stream


@dataclass
class TextFormat:
    """`start` is the byte at which the rows begin."""

    dialect: Dialect
    start: int

    def length(self, file: pa.NativeFile, enough: int) -> int:
        """An estimate from the first block or, where the size does not tell, from them all."""
        stream, rows = self._stream(file), 0
        while rows <= enough and (block := stream.read(HEAD_BYTES)):
            rows += self._rows_in(block)
            if not self.dialect.compression:
                return int(rows * (file.size() - self.start) // len(block))
        return rows

    def _stream(self, file: pa.NativeFile) -> pa.NativeFile:
        return self.dialect.stream(file, self.start)

    def _rows_in(self, block: bytes) -> int:
        return block.count(b"\n") or block.count(b"\r")
