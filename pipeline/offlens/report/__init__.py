"""The study's report and the dataset report: statistics, charts and the page, kept apart."""
