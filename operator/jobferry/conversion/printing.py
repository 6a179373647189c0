"""A manifest as text that people edit and kubectl reads."""

import json
import re
from typing import Any

import yaml

# kubectl takes these for booleans and numbers, though PyYAML does not.
_AMBIGUOUS = re.compile(r"[yYnN]|[-+]?[0-9.][0-9_.]*([eE][-+]?[0-9]+)?|[-+]?0[bBoOxX]\w+")


class _Dumper(yaml.SafeDumper):
    """Writes scripts as YAML blocks, and quotes the strings that kubectl would misread."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else '"' if _AMBIGUOUS.fullmatch(data) else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def analyze_scalar(self, scalar: str) -> Any:
        """Allow a block despite a tab or a trailing blank, for which PyYAML would quote a whole script."""
        analysis = super().analyze_scalar(scalar)
        if scalar.endswith("\n") and re.sub("[\t\n]", "", scalar).isprintable():
            analysis.allow_block = True
        return analysis


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(manifest: dict[str, Any]) -> str:
    return yaml.dump(manifest, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**16)


def as_json(manifest: dict[str, Any]) -> str:
    return json.dumps(manifest, indent=2, ensure_ascii=False) + "\n"
