"""What the first rows of a file show, once they are split into cells: its width, and which columns hold values."""

from collections import Counter

from amiss.io.values import amounts, lists, times

Record = tuple[int, list[str]]
"""A row's line number, and its cells. In a sample, a row that spans lines has the number of its last."""

FENCE = "```"
FEW_ROWS = 4  # the later half of so few is too small a sample, so all but the first are taken
VERY_SHORT = 12  # rows. Up to here, the rows above the data would weigh too much in `evenness`.
TYPED_SAMPLE_CELLS = 5000  # which bounds the work on a wide table
TYPED_SAMPLE_ROWS = 5  # the fewest that are looked at, however wide the table
TYPED_SHARE = 0.6  # of a column's filled cells, so that some dirt leaves it a column of values


def is_filler(row: list[str]) -> bool:
    """Tell whether a row is blank, or is the fence around text that was copied from Markdown."""
    return not "".join(row).strip() or row[0].startswith(FENCE)


def is_comment(row: list[str]) -> bool:
    """In a row of several cells, `#` needs a space after it: `#1042` is an order's number."""
    return row[0].startswith("# " if len(row) > 1 else "#")


def is_typed(cell: str) -> bool:
    """Tell whether a cell is a number, a date or a list of numbers."""
    return amounts.is_amount(cell) or times.is_date(cell) or lists.is_vector(cell)


def filled_rows(records: list[Record]) -> list[list[str]]:
    """Drop blank rows, and comments below the first row. If all of those look like comments, they are data."""
    rows = [row for _, row in records if not is_filler(row)]
    uncommented = [row for row in rows[1:] if not is_comment(row)]
    return rows[:1] + (uncommented or rows[1:])


def body_of(records: list[Record]) -> list[list[str]]:
    """Pick rows that are surely data: those of the commonest width in the later half, past any title or header."""
    rows = filled_rows(records)
    if len(rows) > FEW_ROWS:
        later = rows[len(rows) // 2 :]
    elif len(rows) > 1:
        later = rows[1:]
    else:
        return rows
    counts = Counter(map(len, later))
    usual_width = max(counts, key=lambda width: (counts[width], width == len(rows[0])))
    return [row for row in later if len(row) == usual_width]


def evenness(records: list[Record]) -> float:
    """Give the share of the later rows that have the commonest width; or 0 if the delimiter splits nothing."""
    body = body_of(records)
    if not body or len(body[0]) <= 1:
        return 0
    rows = filled_rows(records)
    later = rows[len(rows) // 2 :] if len(rows) > VERY_SHORT else rows[-len(body) :]
    return sum(len(row) == len(body[0]) for row in later) / len(later)


def typed_columns(body: list[list[str]]) -> list[int]:
    """Find the positions of the columns that hold numbers, dates or lists."""
    if not body:
        return []
    sample = body[: max(TYPED_SAMPLE_ROWS, TYPED_SAMPLE_CELLS // len(body[0]))]
    positions = []
    for j, column in enumerate(zip(*sample, strict=True)):
        filled = [cell for cell in column if not amounts.is_missing(cell)]
        if sum(map(is_typed, filled)) > TYPED_SHARE * len(filled):
            positions.append(j)
    return positions
