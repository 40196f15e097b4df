"""Example data.

`mgus2` follows 1,384 patients with monoclonal gammopathy to progression (`ptime`, `pstat`) and death (`futime`,
`death`), in months. It is from R's survival package (Terry Therneau, LGPL >= 2), courtesy of Robert Kyle, Mayo Clinic:
Kyle et al., N Engl J Med 2002; 346:564-569. The file keeps that licence.
"""

import importlib
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

MGUS2 = Path(__file__).with_name("mgus2.csv")


def load_dataset(name: str, *, backend: str = "pyarrow") -> Any:
    """The data set `name`, which is "mgus2", as a "pyarrow", "pandas" or "polars" table."""
    if name != "mgus2":
        raise ValueError(f"There is no data set {name!r}. The one available is 'mgus2'.")
    return in_format(pyarrow.csv.read_csv(MGUS2), backend)


def in_format(table: pa.Table, library: str) -> Any:
    if library in ("pyarrow", "arrow"):
        return table
    if library == "pandas":
        return table.to_pandas()
    if library == "polars":
        return importlib.import_module("polars").from_arrow(table)
    raise ValueError(f"The format must be 'pyarrow', 'pandas' or 'polars', not {library!r}.")
