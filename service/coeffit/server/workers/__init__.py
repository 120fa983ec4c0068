"""Where work runs: in processes that can be killed, on this machine or under a Dask cluster's workers."""
