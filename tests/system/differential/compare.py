"""Compares a way through doorstep with the straight one, and holds the result against the docs' table."""

import re
import reprlib

from differential.case import Case, Parts
from differential.ways import HOPS, Results
from support.programs import CHECKOUT

ON_EVERY_REQUEST: dict[str, Parts] = {"removed-headers": {"app.header.x-forwarded-server": None}}
"""Traefik adds this header to each request."""

_short = reprlib.Repr()
_short.maxstring = 200


def documented() -> set[str]:
    """The ids in the table of differences."""
    page = (CHECKOUT / "docs/forwarding.md").read_text()
    section = page.partition("\n## Differences from Traefik\n")[2].partition("\n## ")[0]
    return set(re.findall(r"^\| `([\w-]+)` \|", section, re.MULTILINE))


def differences(straight: Parts, through: Parts) -> dict[str, object]:
    """The parts that differ, with their values through doorstep. None stands for an absent part."""
    found = {part: through.get(part) for part in {*straight, *through} if straight.get(part) != through.get(part)}
    # Some differences bring others with them, which say nothing new.
    implied = [part.replace(".header.", ".spelling.") for part in found if part not in straight or part not in through]
    found = {part: value for part, value in found.items() if not (".spelling." in part and part in implied)}
    if not straight["app.requests"] or not through["app.requests"]:
        found = {part: value for part, value in found.items() if part == "app.requests" or not part.startswith("app.")}
    if "visitor.status" in found:
        another_response = ("visitor.header.", "visitor.trailer.", "visitor.body", "visitor.tunnel")
        found = {part: value for part, value in found.items() if not part.startswith(another_response)}
    if "visitor.end" in found:
        found.pop("visitor.body", None)
    return found


def complaints(case: Case, results: Results, listed: set[str]) -> list[str]:
    """One line for each difference that is not listed, and for each listed one that has changed or gone."""
    lines = []
    for hop in HOPS:
        steps = zip(case.exchanges, results["straight"], results[hop], strict=True)
        for number, (exchange, straight, through) in enumerate(steps, 1):
            where = f"{hop} hop, exchange {number}"
            if straight["visitor.end"] == "timeout" or not straight["app.requests"]:
                lines.append(f"{where}: the case proves nothing, since it fails with Traefik alone: {straight}")
            allowed = [*exchange.differs.items(), *(ON_EVERY_REQUEST.items() if through["app.requests"] else ())]
            found = differences(straight, through)
            for name, parts in allowed:
                for part, value in parts.items() if name in listed else ():
                    if part not in found:
                        lines.append(f"{where}: `{name}` has gone: {part} is as with Traefik alone")
                    elif (actual := found.pop(part)) != value:
                        lines.append(f"{where}: `{name}` makes {part} {_short.repr(actual)}, not {_short.repr(value)}")
            lines += [
                f"{where}: {part} is {_short.repr(value)}, but {_short.repr(straight.get(part))} with Traefik alone"
                for part, value in sorted(found.items())
            ]
    return lines
