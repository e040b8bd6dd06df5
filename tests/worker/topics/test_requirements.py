import re
from pathlib import Path

import pytest

from worker.kafka.admin.permissions import Grant
from worker.topics.names import ROLES, Names
from worker.topics.requirements import grants_needed


@pytest.mark.parametrize("role", ROLES)
def test_the_docs_list_what_run_checks(role):
    page = (Path(__file__).parents[3] / "docs" / "security.md").read_text()
    listed = set()
    for kind, name, cells in re.findall(
        r"^\| (topic|group|transactional-id) `(.*)` \|(.*)", page, re.M
    ):
        operations = re.findall(r"\w+", cells.split("|")[ROLES.index(role)])
        operations += ["DescribeConfigs"] * (kind == "topic")
        listed |= {Grant(kind, name, operation) for operation in operations}
    assert listed == grants_needed(Names("payments"), [role])
