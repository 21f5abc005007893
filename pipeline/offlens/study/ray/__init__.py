"""A study's stages on Ray: DVC says what is stale, and Ray where and when it runs."""
