FROM python:3.11-slim AS build
# CPU or CUDA: give PyTorch's index for the build that you want. The default index's Linux build has CUDA and runs on both.
ARG TORCH_INDEX_URL
# For every other package, if you use a mirror.
ARG PIP_INDEX_URL
ENV PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/coeffit
ENV PATH=/opt/coeffit/bin:$PATH
WORKDIR /source
# PyTorch comes first, so that a change to the source reuses its layer. constraints.txt pins its version.
COPY constraints.txt ./
RUN pip install -c constraints.txt ${TORCH_INDEX_URL:+--index-url "$TORCH_INDEX_URL"} torch
COPY . .
RUN pip install -c constraints.txt ".[dask]"

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home coeffit && install -d -o coeffit -m 700 /data
COPY --from=build /opt/coeffit /opt/coeffit
# On this address the server starts only with a token, and with TLS or COEFFIT_BEHIND_PROXY=1.
ENV PATH=/opt/coeffit/bin:$PATH \
    COEFFIT_LISTEN=0.0.0.0:50051 \
    COEFFIT_METRICS=127.0.0.1:9464 \
    COEFFIT_DATA_DIR=/data
USER 10001
VOLUME /data
EXPOSE 50051
# The metrics page, unlike the gRPC port, needs no certificate.
HEALTHCHECK --start-period=30s CMD no_proxy=127.0.0.1 python -c \
    "import sys, urllib.request as web; sys.exit(b'coeffit_serving 1.0' not in web.urlopen('http://$COEFFIT_METRICS').read())"
ENTRYPOINT ["coeffit"]
CMD ["serve"]
