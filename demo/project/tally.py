def split(cents, people):
    """What each person pays."""
    return [cents // people] * people


def show(cents):
    return f"${cents / 100}"
