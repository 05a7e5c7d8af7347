import ast
import re
import subprocess
import sys
from pathlib import Path

import jaxrl_sel as js

PACKAGE = Path(js.__file__).parent
CHECK = """
import sys
import jaxrl_sel.cli
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
from jaxrl_sel import *
assert all(jax.config.values[name] == value for name, value in before.items())
jax.config.update("jax_num_cpu_devices", 3)  # refused once a back end has started
assert jax.device_count() == 3
"""


def test_importing_changes_no_setting_and_starts_no_back_end():
    assert subprocess.run([sys.executable, "-c", CHECK], check=False).returncode == 0


def test_imports_point_only_up_the_manuals_list_of_layers():
    page = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text(encoding="utf-8")
    layers = ["version", *re.findall(r"^\| `([a-z_]+)` \|", page, re.MULTILINE), "__main__"]
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        allowed = [*layers[: layers.index("versioning" if own == "engine" else own) + 1], own]
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxrl_sel"):
                for alias in node.names:
                    assert f"{node.module}.{alias.name}".split(".")[1] in allowed, (
                        file,
                        node.module,
                    )
