import subprocess
import sys

CHECK = """
import jax
before = dict(jax.config.values)
import jaxrl_sel
assert all(jax.config.values[name] == value for name, value in before.items())
jax.config.update("jax_num_cpu_devices", 3)  # refused once a back end has started
assert jax.device_count() == 3
"""


def test_importing_changes_no_setting_and_starts_no_back_end():
    assert subprocess.run([sys.executable, "-c", CHECK], check=False).returncode == 0
