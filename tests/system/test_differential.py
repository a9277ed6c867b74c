"""Whatever works with Traefik alone works through doorstep, except for the differences in docs/forwarding.md."""

from contextlib import closing

import pytest

from differential.app import App
from differential.compare import ON_EVERY_REQUEST, complaints, documented
from differential.generator import generate
from differential.table import CASES
from differential.ways import Ways
from support.network import Lab

SEEDS = range(150)


@pytest.fixture(scope="module")
def ways(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("differential")) as lab, closing(App(lab.pi)) as app:
        yield Ways(lab, app)


def assert_only_listed_differences(ways, cases):
    listed = documented()
    results = ways.run_all(cases)
    lines = [f"{name}, {line}" for name, case in cases.items() for line in complaints(case, results[name], listed)]
    if lines:
        pytest.fail("\n".join(lines), pytrace=False)


def test_the_table_shows_the_listed_differences_and_no_others(ways):
    assert_only_listed_differences(ways, CASES)


def test_generated_messages_show_no_difference(ways):
    assert_only_listed_differences(ways, {f"seed {seed}": generate(seed) for seed in SEEDS})


def test_the_docs_and_the_cases_name_the_same_differences():
    named = {name for case in CASES.values() for exchange in case.exchanges for name in exchange.differs}
    assert set(documented()) == named | set(ON_EVERY_REQUEST)
