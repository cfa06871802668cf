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
        duckdb:
          list-mode: lax
          files: [$all, "!$test", "!${base-path}/sqlexec/**", "!${base-path}/loadgen/duckpeer/**"]
          deny:
            - {pkg: github.com/duckdb, desc: "only sqlexec, the benchmark's peer and tests use DuckDB"}
        pebble:
          list-mode: lax
          files: [$all, "!${base-path}/keyindex/**"]
          allow: [github.com/cockroachdb/pebble/v2/vfs]
          deny:
            - {pkg: github.com/cockroachdb/pebble, desc: only keyindex opens a Pebble database}
        test-helpers:
          list-mode: lax
          files: [$all, "!$test"]
          deny:
            - {pkg: tarn/internal/row/rowtest, desc: it is for tests}
            - {pkg: tarn/internal/parquetmeta/parquettest, desc: it is for tests}
            - {pkg: tarn/internal/tarntest, desc: it is for tests}
            - {pkg: tarn/lake/s3/s3test, desc: it is for tests}
            - {pkg: tarn/internal/natslog/natstest, desc: it is for tests}

        # Imports point down this list. Tests may reach further, to run against the real thing.
        loadgen:
          list-mode: lax
          files: ["${base-path}/loadgen/**", "!$test"]
          allow: [tarn/loadgen]
          deny:
            - {pkg: tarn/, desc: the load generator reaches the server only over the network}
        serve:
          list-mode: lax
          files: ["${base-path}/serve/**", "!$test"]
          deny:
            - {pkg: tarn/cmd, desc: imports point down}
            - {pkg: tarn/loadgen, desc: imports point down}
        query:
          list-mode: lax
          files: ["${base-path}/internal/query/**", "!$test"]
          deny:
            - {pkg: tarn/cmd, desc: imports point down}
            - {pkg: tarn/loadgen, desc: imports point down}
            - {pkg: tarn/serve, desc: imports point down}
        ingest:
          list-mode: lax
          files: ["${base-path}/internal/ingest/**", "!$test"]
          deny:
            - {pkg: tarn/cmd, desc: imports point down}
            - {pkg: tarn/loadgen, desc: imports point down}
            - {pkg: tarn/serve, desc: imports point down}
            - {pkg: tarn/internal/query, desc: imports point down}
        attach:
          list-mode: lax
          files: ["${base-path}/internal/attach/**", "!$test"]
          deny:
            - {pkg: tarn/cmd, desc: imports point down}
            - {pkg: tarn/loadgen, desc: imports point down}
            - {pkg: tarn/serve, desc: imports point down}
            - {pkg: tarn/internal/query, desc: imports point down}
        sqlexec:
          list-mode: lax
          files: ["${base-path}/sqlexec/**", "!$test"]
          deny:
            - {pkg: tarn/cmd, desc: imports point down}
            - {pkg: tarn/loadgen, desc: imports point down}
            - {pkg: tarn/serve, desc: imports point down}
            - {pkg: tarn/internal/query, desc: imports point down}
            - {pkg: tarn/internal/attach, desc: imports point down}
            - {pkg: tarn/internal/ingest, desc: imports point down}
            - {pkg: tarn/internal/patch, desc: imports point down}
            - {pkg: tarn/resultcache, desc: imports point down}
        store:
          list-mode: lax
          files: ["${base-path}/internal/store/**", "!$test"]
          deny:
            - {pkg: tarn/cmd, desc: imports point down}
            - {pkg: tarn/loadgen, desc: imports point down}
            - {pkg: tarn/serve, desc: imports point down}
            - {pkg: tarn/internal/query, desc: imports point down}
            - {pkg: tarn/internal/attach, desc: imports point down}
            - {pkg: tarn/internal/ingest, desc: imports point down}
            - {pkg: tarn/internal/patch, desc: imports point down}
            - {pkg: tarn/resultcache, desc: imports point down}
            - {pkg: tarn/sqlexec, desc: imports point down}
        s3:
          list-mode: lax
          files: ["${base-path}/lake/s3/**", "!$test"]
          allow: [tarn/internal/fault, tarn/lake]
          deny:
            - {pkg: tarn/, desc: imports point down}
        cluster:
          list-mode: lax
          files: ["${base-path}/internal/cluster/**", "${base-path}/internal/natslog/**", "!$test"]
          allow: [tarn/internal/durable, tarn/internal/natslog, tarn/internal/row, tarn/internal/schema, tarn/internal/store, tarn/internal/version, tarn/tail]
          deny:
            - {pkg: tarn/, desc: a node drives the store and knows nothing above it}
        nats:
          list-mode: lax
          files: [$all, "!${base-path}/internal/natslog/**"]
          deny:
            - {pkg: github.com/nats-io, desc: only natslog speaks to NATS}
        foundations:
          list-mode: lax
          files:
            - "${base-path}/resultcache/**"
            - "${base-path}/tail/**"
            - "${base-path}/keyindex/**"
            - "${base-path}/lake/**"
            - "${base-path}/internal/delta/**"
            - "${base-path}/internal/durable/**"
            - "${base-path}/internal/extsort/**"
            - "${base-path}/internal/fault/**"
            - "${base-path}/internal/format/**"
            - "${base-path}/internal/row/**"
            - "${base-path}/internal/schema/**"
            - "${base-path}/internal/shred/**"
            - "${base-path}/internal/sqltext/**"
            - "${base-path}/internal/version/**"
            - "!${base-path}/lake/s3/**"
            - "!$test"
          allow:
            - tarn/internal/delta
            - tarn/internal/durable
            - tarn/internal/extsort
            - tarn/internal/fault
            - tarn/internal/format
            - tarn/internal/row
            - tarn/internal/schema
            - tarn/internal/shred
            - tarn/internal/sqltext
            - tarn/internal/version
          deny:
            - {pkg: tarn/, desc: these packages import only the shared basics and not one another}

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
