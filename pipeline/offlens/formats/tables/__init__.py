"""Tables: CSV, JSON, Parquet and Arrow."""
