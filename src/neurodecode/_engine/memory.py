"""The quick refusal of work that cannot fit in memory."""

import os


def check_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse a request that is larger than this machine's memory."""
    if not hasattr(os, "sysconf"):  # Windows does not overcommit: the allocation itself fails
        return
    limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if n_bytes > limit:
        raise MemoryError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB, and the limit is this machine's "
            f"{limit / 1e9:,.1f} GB. {remedy}"
        )
