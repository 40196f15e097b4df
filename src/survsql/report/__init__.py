"""A whole validation as one HTML page that opens offline. It needs the extra `survsql[report]`."""

from survsql.report.findings import Findings, gather
from survsql.report.page import render

__all__ = ["Findings", "gather", "render"]
