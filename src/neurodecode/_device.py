"""Where matrix products run: in NumPy, or through torch on a named device."""

from typing import Any

from neurodecode._optional import require


def check_device(device: Any) -> str | None:
    """Return the name of a torch device that exists and has float64, or None for no torch."""
    if device is None:
        return None
    torch = require("torch", f"device={device!r}")
    try:
        torch.ones(1, dtype=torch.float64, device=device).cpu()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"device={device!r} is not available ({reason}). Leave device unset to use the CPU."
        ) from None
    return str(device)
