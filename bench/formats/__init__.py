"""Dataset formats: Parquet, ST-Bench and external multiple choice."""
