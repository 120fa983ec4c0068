"""Prometheus metrics. No label holds anything from a request."""

from prometheus_client import Counter, Gauge, Histogram

SERVING = Gauge("coeffit_serving", "1 while new fits are accepted.")
REQUESTS = Counter("coeffit_requests", "Calls that have ended.", ["method", "code"])
REQUEST_SECONDS = Histogram("coeffit_request_seconds", "How long calls took.", ["method"])
FITS = Gauge("coeffit_fits", "Fits that have not ended.", ["state"])
FITS_ENDED = Counter("coeffit_fits_ended", "Fits that have ended, by verdict or else by state.", ["outcome"])
FIT_SECONDS = Histogram(
    "coeffit_fit_seconds", "From a fit's creation to its end.", buckets=(0.25, 1, 4, 15, 60, 240, 900, 3600)
)
CRASHES = Counter("coeffit_worker_crashes", "Workers that died while running fits.")
STORE_ERRORS = Counter("coeffit_store_errors", "Reads and writes that the disk refused.")
