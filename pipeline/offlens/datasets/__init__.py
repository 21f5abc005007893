"""The Dataset record, its Parquet format, and a reader per foreign format."""
