# A server for this machine alone. To open it to others, see docs/deployment.md.
services:
  coeffit:
    build:
      context: .
      args:
        TORCH_INDEX_URL: ${TORCH_INDEX_URL:-}
    environment:
      COEFFIT_TOKEN: ${COEFFIT_TOKEN:?make one with openssl rand -hex 32}
      # Docker's port mapping is the proxy here, and it listens on loopback only.
      COEFFIT_BEHIND_PROXY: "1"
      COEFFIT_WORKERS: ${COEFFIT_WORKERS:-2}
    ports:
      - 127.0.0.1:50051:50051
    volumes:
      - data:/data
    restart: unless-stopped
    # Longer than --drain-seconds.
    stop_grace_period: 30s
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]

volumes:
  data:
