"""Puts faults into headers, one at a time."""


def stale(headers, faults):
    """The faults whose right text is not in their header exactly once."""
    return [
        (name, right)
        for name, right, _ in faults
        if not (headers / name).exists() or (headers / name).read_text().count(right) != 1
    ]


def missed(headers, faults, failing_case):
    """The faults that no test catches. `failing_case()` builds the tests, and runs them."""
    if lost := stale(headers, faults):
        raise ValueError(f"these faults no longer fit their headers: {lost}")
    if case := failing_case():
        raise ValueError(f"a test fails without any fault: {case}")
    survivors = []
    for name, right, wrong in faults:
        text = (headers / name).read_text()
        (headers / name).write_text(text.replace(right, wrong))
        try:
            case = failing_case()
        finally:
            (headers / name).write_text(text)
        print(f"{name}: {wrong}\n    {case or 'MISSED'}", flush=True)
        survivors += [] if case else [(name, right, wrong)]
    return survivors
