"""The version, which a checkout knows without being installed, and when it was imported."""

import time

__version__ = "0.1.0"
IMPORTED_AT = time.time()
