"""Numbers and lists as a sentence has them."""

from collections.abc import Sequence

from optimizer.experiments.experiment import Reward

MOST_NAMED = 5


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def money(value: float) -> str:
    """With cents, or with all six decimals that a value has where cents would hide it."""
    return f"{value:z,.2f}" if abs(value) >= 1 else f"{value:z.6f}".rstrip("0").ljust(4 + (value <= -5e-7), "0")


def reward_text(kind: Reward, reward: float) -> str:
    return f"{money(reward)} in value" if kind == "value" else counted(reward, kind)


def rate(part: float) -> str:
    """A rate that is not zero never shows as zero."""
    return f"{part:.2%}" if not 0 < part < 0.0005 else f"{part:.4%}" if part >= 0.0000005 else "<0.0001%"


def change(ratio: float) -> str:
    """These are estimates, so only a small one gets a decimal."""
    return f"{ratio:+z,.{1 if abs(ratio) < 0.1 else 0}%}"


def ad(name: str) -> str:
    return f"Ad {name}" if name.isdecimal() else name


def listed(names: Sequence[str]) -> str:
    if len(names) > MOST_NAMED:
        names = [*names[: MOST_NAMED - 1], f"{len(names) - MOST_NAMED + 1:,} others"]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def ads(names: Sequence[str]) -> str:
    return listed([ad(name) for name in names])
