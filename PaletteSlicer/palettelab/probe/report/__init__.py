"""Writes a probe's tables and report, from its results folder alone."""

from collections.abc import Mapping
from pathlib import Path

from palettelab.files import UserError
from palettelab.files.tables import write_table
from palettelab.probe import results
from palettelab.probe.findings import SCORE_COLUMNS, SIMILARITY_COLUMNS, TEST_COLUMNS, Findings
from palettelab.probe.report.layout import lay_out
from palettelab.report.export import staged_report, write_report
from palettelab.report.page import Page

LEFT_OUT_COLUMNS = ("dataset", "kind", "name", "source", "reason")


def write_results(folder: Path, manifest: results.Manifest, failures: Mapping[str, str]) -> Page:
    findings = [Findings(folder, manifest, dataset) for dataset in manifest.datasets]
    if not any(found.outcomes for found in findings):
        raise UserError("No forest was fitted.")
    page = lay_out(findings, failures)
    left_out = (vars(one) | {"dataset": own.name} for own in manifest.datasets for one in own.left_out)
    tables = {
        results.SCORES: (SCORE_COLUMNS, (row for found in findings for row in found.score_records)),
        results.TESTS: (TEST_COLUMNS, (row for found in findings for row in found.test_records())),
        results.SIMILARITY: (
            SIMILARITY_COLUMNS,
            (row for one in findings for row in one.similarity_records()),
        ),
        results.LEFT_OUT: (LEFT_OUT_COLUMNS, left_out),
    }
    page.files += tables
    with staged_report(folder) as stage:
        for name, (columns, records) in tables.items():
            write_table(stage / name, columns, records)
        write_report(page, stage / results.REPORT)
    return page
