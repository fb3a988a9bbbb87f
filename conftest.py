"""Makes the data sets and trained models in fixtures/ available to audits/."""

pytest_plugins = ["fixtures.datasets", "fixtures.knowledge_aware", "fixtures.classical", "fixtures.collector"]
