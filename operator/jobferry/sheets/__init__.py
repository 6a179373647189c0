"""Reads the rows of an array: from a spec, or from a sample sheet as people and their tools save it."""

from jobferry.sheets.header import variables_in
from jobferry.sheets.rows import MAX_SIZE, Rows, from_items, variable_for
from jobferry.sheets.sheet import Sheet, read

__all__ = ["MAX_SIZE", "Rows", "Sheet", "from_items", "read", "variable_for", "variables_in"]
