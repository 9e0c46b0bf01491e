"""From profits to statistics, verdicts, tables, plots and the report."""
