# One node. `docker compose -f deploy/compose.yaml up` prints the token at first start.
name: graphlathe

services:
  graphlathe:
    build: ..
    image: graphlathe
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["data:/data"]
    restart: unless-stopped
    stop_grace_period: 30s # longer than the daemon's drain
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
