"""A fingerprint of tables' contents, the same on every machine."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np

from coeffit_client.tables.table import Table


def digest(tables: Sequence[Table]) -> str:
    """SHA-256 of the columns as they were read. How the files were spelt or named does not enter."""
    total = hashlib.sha256()
    for table in tables:
        for column in table.columns:
            total.update(json.dumps([len(table.columns), column.name, len(column.numbers), column.texts]).encode())
            total.update(np.where(np.isnan(column.numbers), np.nan, column.numbers).astype("<f8").tobytes())
    return total.hexdigest()
