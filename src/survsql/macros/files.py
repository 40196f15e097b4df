"""How a macro opens a table or a file.

Left to itself, DuckDB would guess a CSV file's quote and comment characters, take its types from the first rows, and
let a folder named `t=12` replace a file's column `t`. Each can lose rows or digits in silence.
"""

_CSV = "quote = '\"', escape = '\"', comment = '', hive_partitioning = false"
_TYPED = (
    "header = true, sample_size = -1, files_to_sniff = -1, dateformat = '%Y-%m-%d', "
    "timestampformat = '%Y-%m-%d %H:%M:%S', "
    "auto_type_candidates = ['BOOLEAN', 'BIGINT', 'HUGEINT', 'DOUBLE', 'DATE', 'TIMESTAMP', 'VARCHAR']"
)
_REMEDY = "Correct the file, or make a view on read_csv."
_RUNS_ON = f"A field of the CSV file runs over several lines, perhaps from a stray quote. {_REMEDY}"
_REPEATS = f"The CSV file has a column name more than once. {_REMEDY}"


def opening(name: str, path: str, keys: str) -> str:
    """Steps that end in `name`. `path` and `keys`, the columns that keep their spelling, are SQL.

    DuckDB binds only the step that is chosen.
    """
    # A folder such as region=north adds a column. It comes last, so a column of the file's own keeps the name.
    folders = f"regexp_extract_all({path}, '(\\w+)=[^/]*/', 1)"
    in_folders = _joined(
        folders,
        f"""{_text(", regexp_extract(filename, '")} || _ss_x || {_text("=([^/]*)/', 1) AS ")} || '"' || _ss_x || '"'""",
    )
    own_keys = f"list_filter({keys}, lambda _ss_x: NOT list_contains({folders}, _ss_x))"
    as_spelled = _joined(own_keys, f"{_quoted('_ss_x')} || ': VARCHAR, '")
    types = f"coalesce(', types = {{' || nullif({as_spelled}, '') || '}}', '')"
    select = f"'SELECT *' || {in_folders}"
    read_csv = f"{select} || ' FROM read_csv(' || {_quoted(path)} || {_text(f', {_CSV}, {_TYPED}')} || {types} || ')'"
    read_parquet = f"{select} || ' FROM read_parquet(' || {_quoted(path)} || ', hive_partitioning = false)'"
    header = (
        f"SELECT list_transform(list_value(*COLUMNS(*)), lambda _ss_x: lower(trim(_ss_x))) AS _ss_names "
        f"FROM read_csv({path} || '', {_CSV}, header = false, all_varchar = true) LIMIT 1"
    )
    return (
        f"{name}_csv AS MATERIALIZED (FROM query({read_csv})\n"
        f"  WHERE CASE WHEN contains(CAST(COLUMNS(*) AS VARCHAR), chr(10)) THEN error('{_RUNS_ON}') ELSE true END\n"
        f"  AND (SELECT if(list_unique(_ss_names) < list_count(_ss_names), error('{_REPEATS}'), true) "
        f"FROM ({header}))),\n"
        f"{name}_parquet AS NOT MATERIALIZED (FROM query({read_parquet})),\n"
        f"{name} AS NOT MATERIALIZED (FROM query_table(CASE\n"
        f"  WHEN regexp_matches({path}, '(?i)[.][ct]sv([.](gz|zst))?$') THEN '{name}_csv'\n"
        f"  WHEN regexp_matches({path}, '(?i)=[^*?/]*/.*[.]parquet$') THEN '{name}_parquet' ELSE {path} END))"
    )


def _joined(items: str, each: str) -> str:
    return f"coalesce(list_aggregate(list_transform({items}, lambda _ss_x: {each}), 'string_agg', ''), '')"


def _text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _quoted(sql: str) -> str:
    """SQL for the literal of a text that is itself given as SQL."""
    return f"chr(39) || replace({sql}, chr(39), chr(39) || chr(39)) || chr(39)"
