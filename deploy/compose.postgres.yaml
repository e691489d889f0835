# The service on PostgreSQL. Set the four variables below, and run:
#   docker compose -f deploy/compose.postgres.yaml up
# The first start writes a config into the volume `config`. To use your own, mount it at /data/recovery.toml.
services:
  recovery:
    build: { context: .., dockerfile: deploy/Dockerfile }
    ports: ["127.0.0.1:8000:8000"]
    environment:
      RECOVERY_STORE: postgresql://recovery@postgres:5432/recovery
      PGPASSWORD: ${RECOVERY_POSTGRES_PASSWORD:?}
      RECOVERY_BOT_KEY: ${RECOVERY_BOT_KEY:?}
      RECOVERY_ANALYST_KEY: ${RECOVERY_ANALYST_KEY:?}
      RECOVERY_ADMIN_KEY: ${RECOVERY_ADMIN_KEY:?}
      TWILIO_AUTH_TOKEN: ${TWILIO_AUTH_TOKEN:-}  # Only for the Twilio webhook.
    volumes: ["config:/data"]
    depends_on:
      postgres: { condition: service_healthy }
    restart: unless-stopped
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: recovery
      POSTGRES_PASSWORD: ${RECOVERY_POSTGRES_PASSWORD:?}
    healthcheck:
      # Over TCP, since the image sets itself up on a server that has only a socket.
      test: [CMD-SHELL, "pg_isready --host 127.0.0.1 --port 5432 --username recovery"]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
volumes:
  config:
  postgres:
