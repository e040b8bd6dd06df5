import cyclopts

from deploy.generate.files import DATASOURCE_UID, ROOT, RUNBOOK_URL, generated_files


def generate(*, runbook_url: str = RUNBOOK_URL, datasource_uid: str = DATASOURCE_UID) -> None:
    """Write the dashboard, the alert rules and the table in docs/metrics.md.

    Parameters
    ----------
    runbook_url
        Where whoever is on call can open docs/runbook.md.
    datasource_uid
        The Prometheus data source that Grafana's alert rules query.
    """
    for path, text in generated_files(runbook_url, datasource_uid).items():
        path.write_text(text)
        print(f"Wrote {path.relative_to(ROOT)}")


cyclopts.run(generate)
