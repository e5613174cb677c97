"""Task execution: worker pools, the Dask cluster, background jobs and progress reporting."""
