kind: StatefulApp
name: db
instances: 3
command: [member, --data, "${BELAY_VOLUME}"]
volume: /var/lib/db/
volume_policy: remove
expose_members: DB.localhost
member_routes: [a.test, B.test]
files:
  db.conf: {content: "cache = 64M", on_change: restart}
  plugins: {content: search, on_change: set-plugins}
hooks:
  set-plugins:
    command: [ctl, plugins]
    run_on: each
  rebalance:
    command: ctl rebalance
    run_on: one
    after: scale_up
    timeout: 90s
stop_order: [ctl, next]
may_stop: [ctl, quorum-safe]
before_stop: [ctl, drain]
before_remove: ctl leave
guard_timeout: 30s
