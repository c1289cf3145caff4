"""Writes TOML from Python values."""

import json
import os


def to_toml(table, prefix=""):
    """Dicts become tables and lists of dicts arrays of tables. A key set to None is left out."""
    values, tables = [], []
    for key, value in table.items():
        name = json.dumps(key) if "." in key else key
        if isinstance(value, dict):
            tables.append(f"\n[{prefix}{name}]\n" + to_toml(value, f"{prefix}{name}."))
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            tables += [f"\n[[{prefix}{name}]]\n" + to_toml(v, f"{prefix}{name}.") for v in value]
        elif value is not None:
            values.append(f"{name} = {json.dumps(value, default=os.fspath, ensure_ascii=False)}\n")
    return "".join(values + tables)


def merge(base, changes):
    """`base` with `changes` applied, table by table."""
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_tables else value
    return merged
