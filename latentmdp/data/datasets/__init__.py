"""Fixed datasets: a reader for each format, the data source that they feed, and recording."""
