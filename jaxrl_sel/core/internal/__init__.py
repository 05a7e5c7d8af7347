"""The protocols between the engine and the built-in agents and worlds. Users need none of them."""
