# A database, a web app and a worker. docs/getting-started/shop.md deploys them.
kind: StatefulApp
name: db
image: postgres:17
port: 5432
volume: /var/lib/postgresql/data
env:
  POSTGRES_PASSWORD: ${secret.db-password}
ready: {command: [pg_isready, --host, 127.0.0.1, --username, postgres]}
---
name: web
instances: 3
image: ${var.image}
pull_secret: registry-login
port: 8080
routes: ["${var.host}"]
tls: auto
env:
  DATABASE_URL: postgres://postgres:${secret.db-password}@${app.db}/postgres
ready: {http: /}
memory: 32M
memory_limit: 128M
release: [migrate]
jobs:
  nightly: {schedule: "0 3 * * *", command: [report]}
---
name: worker
image: ${var.image}
pull_secret: registry-login
command: [work]
env:
  DATABASE_URL: postgres://postgres:${secret.db-password}@${app.db}/postgres
