version: "2"

run:
  build-tags: [external, soak]

linters:
  default: standard
  enable: [depguard, errorlint, gocritic, revive]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln, (io.ReadCloser).Close]
    depguard:
      rules:
        # Each floor lists what it may import of tarn. Tests may reach further, to run against the real thing.
        cmd:
          list-mode: lax
          files: ["${base-path}/cmd/**", "!$test"]
          deny: [{pkg: tarn/internal/testkit, desc: it is for tests}]
        loadgen:
          list-mode: lax
          files: ["${base-path}/loadgen/**", "!$test"]
          allow: [tarn/loadgen, tarn/internal/base/sqltext, tarn/internal/base/wait]
          deny: &above [{pkg: tarn/, desc: "imports point down the table in docs/architecture.md"}]
        serve:
          list-mode: lax
          files: ["${base-path}/serve/**", "!$test"]
          allow: [tarn/serve, tarn/internal/node$, tarn/internal/node/access, tarn/internal/ingest/parse, tarn/internal/base/]
          deny: *above
        node:
          list-mode: lax
          files: ["${base-path}/internal/node/**", "!$test"]
          allow: [tarn/internal/node, tarn/internal/ingest, tarn/resultcache, tarn/sqlexec, tarn/internal/store, tarn/internal/base/]
          deny: *above
        ingest:
          list-mode: lax
          files: ["${base-path}/internal/ingest/**", "!$test"]
          allow: [tarn/internal/ingest, tarn/internal/base/]
          deny: *above
        resultcache:
          list-mode: lax
          files: ["${base-path}/resultcache/**", "!$test"]
          allow: [tarn/internal/base/]
          deny: *above
        sqlexec:
          list-mode: lax
          files: ["${base-path}/sqlexec/**", "!$test"]
          allow: [tarn/sqlexec, tarn/internal/store$, tarn/lake$, tarn/lake/filetype, tarn/internal/base/]
          deny: *above
        store:
          list-mode: lax
          files: ["${base-path}/internal/store/**", "!$test"]
          allow: [tarn/internal/store, tarn/tail, tarn/keyindex, tarn/lake, tarn/internal/base/]
          deny: *above
        tail:
          list-mode: lax
          files: ["${base-path}/tail/**", "!$test"]
          allow: [tarn/tail, tarn/internal/base/]
          deny: *above
        keyindex:
          list-mode: lax
          files: ["${base-path}/keyindex/**", "!$test"]
          allow: [tarn/internal/base/]
          deny: *above
        lake:
          list-mode: lax
          files: ["${base-path}/lake/**", "!$test"]
          allow: [tarn/lake, tarn/internal/base/]
          deny: *above
        base:
          list-mode: lax
          files: ["${base-path}/internal/base/**", "!$test"]
          allow: [tarn/internal/base/]
          deny: *above

        duckdb:
          list-mode: lax
          files: [$all, "!$test", "!${base-path}/sqlexec/duck/**", "!${base-path}/loadgen/peer/duckpeer/**"]
          deny: [{pkg: github.com/duckdb, desc: "only sqlexec/duck, the benchmark's peer and tests use DuckDB"}]
        pebble:
          list-mode: lax
          files: [$all, "!${base-path}/keyindex/**"]
          allow: [github.com/cockroachdb/pebble/v2/vfs]
          deny: [{pkg: github.com/cockroachdb/pebble, desc: only keyindex opens a Pebble database}]
        nats:
          list-mode: lax
          files: [$all, "!${base-path}/tail/natslog/**", "!${base-path}/internal/testkit/natstest/**"]
          deny: [{pkg: github.com/nats-io, desc: only natslog speaks to NATS}]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
