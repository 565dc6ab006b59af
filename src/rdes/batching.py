"""Work in portions of a bounded size."""

from collections.abc import Callable, Iterator, Sequence


def batches[T](items: Sequence[T], size: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """Runs of consecutive items whose sizes add up to at most `limit`; a larger item goes alone."""
    batch: list[T] = []
    total = 0
    for item in items:
        if batch and total + size(item) > limit:
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size(item)
    if batch:
        yield batch
