"""offlens's own Parquet files."""
