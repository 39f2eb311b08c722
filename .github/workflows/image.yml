name: Image

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  image:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    env:
      COMPOSE_FILE: docker/compose.yaml
    steps:
      - uses: actions/checkout@v4
      - run: docker compose config --quiet
      - name: Build the image and wait for its health check
        run: docker compose up --build --detach --wait
      - name: It does not run as root, and can be controlled
        run: |
          test "$(docker compose exec -T proxy id -u)" = 10001
          docker compose exec -T proxy achaos ctl disable slow
          curl --fail --silent http://127.0.0.1:8765/metrics | grep 'achaos_rule_enabled{rule="slow".* 0$'
      - name: It ends cleanly on SIGTERM
        run: |
          docker compose stop
          test "$(docker compose ps --all --format '{{.ExitCode}}')" = 0
      - if: always()
        run: docker compose logs
