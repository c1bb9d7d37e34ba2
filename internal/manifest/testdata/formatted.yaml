name: web
instances: 3
command:
  - ./server
  - --port
  - ${PORT}
dir: /srv/web
user: web
env:
  GREETING: "héllo 😀"
  VERSION: "1.10"
extra_ports:
  - admin
routes:
  - "*.example.com"
  - example.com/api
protocol: h2c
ready:
  http: /healthz
  every: 1s
live:
  tcp: true
  timeout: 2s
  failures: 5
memory: 1536M
tags:
  - disk=ssd
  - gpu
strategy: recreate
surge: 2
start_timeout: 1m30s
drain_timeout: 1h
stop_timeout: 0s
on_crash:
  immediate: 0
  backoff: 5s
  max_backoff: 1m
files:
  conf/app.conf:
    content: |
      listen ${PORT}
      	quiet 
