"""Spreadsheets. The first sheet that has a log's header is read."""

import contextlib
import zipfile
from pathlib import Path

import fastexcel

from ....protocol.errors import InputError
from ..options import Importing
from ..tables.header import MAX_TITLE_ROWS, MOST_HEADER_ROWS, Table, find_header, why_no_header

MAX_UNPACKED_BYTES = 1 << 30


def read_workbook(path: Path, importing: Importing) -> Table:
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(
                path, f"unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20:,} MiB; save it as CSV"
            )
    tried = []
    try:
        book = fastexcel.read_excel(path.read_bytes())
        for name in book.sheet_names:
            cells = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            rows = cells.head(MAX_TITLE_ROWS + MOST_HEADER_ROWS).fill_null("").rows()
            if header := find_header(rows, importing):
                cells.columns = [str(number) for number in range(cells.width)]
                body = cells.lazy().with_row_index("line", 1).slice(header.first_row)
                return Table(path, f"sheet {name!r:.40}", header.headings, body, "row")
            tried = tried or rows
    except fastexcel.FastExcelError as error:
        raise InputError(path, f"not a whole spreadsheet ({str(error).splitlines()[0]:.100})") from None
    raise why_no_header(path, tried, importing)
