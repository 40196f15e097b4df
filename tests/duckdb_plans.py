"""What DuckDB really did to run a query."""

import json
import re


def children(node):
    return node.get("children") or node.get("operator") or []


def operators(con, query, kinds):
    """Run the query, and give the operators of these kinds."""

    def visit(node):
        if re.search(kinds, node.get("type", "")):
            yield node
        for child in children(node):
            yield from visit(child)

    return list(visit(json.loads(con.sql(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}").fetchall()[0][1])))


def rows(node):
    return node["intermediate_rows"]
