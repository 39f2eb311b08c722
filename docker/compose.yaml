# ACHAOS_UPSTREAM=https://tools.example.com/mcp docker compose -f docker/compose.yaml up --build
# Clients then connect to http://localhost:8765/mcp.
name: achaos
services:
  proxy:
    image: achaos
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      ACHAOS_UPSTREAM: ${ACHAOS_UPSTREAM:-http://host.docker.internal:3001/mcp}
      ACHAOS_FAULTS: /etc/achaos/faults.yaml
    ports:
      - 127.0.0.1:8765:8765
    extra_hosts:
      - host.docker.internal:host-gateway
    volumes:
      # The folder, not the file: an editor that saves by renaming would leave a mounted file behind.
      - ./faults:/etc/achaos:ro
      - runs:/data
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
volumes:
  runs:
