package main

import (
	"time"

	"tarn/serve"
	"tarn/serve/pgwire"
)

type postgresFlags struct {
	Addr    string `name:"pg-addr" env:"TARN_PG_ADDR" placeholder:"HOST:PORT" help:"Serve the Postgres protocol here too, such as 127.0.0.1:5432."`
	Dialect string `name:"pg-dialect" env:"TARN_PG_DIALECT" enum:"duckdb,postgres" default:"duckdb" placeholder:"NAME" help:"Whose answers SQL gets, for a connection that does not set tarn.dialect: duckdb or postgres (duckdb)."`
	StaleMs uint32 `name:"pg-stale-ms" env:"TARN_PG_STALE_MS" placeholder:"N" help:"How stale an answer may be, for a connection that does not set tarn.stale_ms (0)."`
}

func (f *postgresFlags) door(config serve.Config, http *serve.Server) *door {
	return &door{name: "postgres", flag: "--pg-addr", addr: f.Addr, open: func() doorServer {
		return pgwire.New(pgwire.Config{
			Tokens: config.Access.Tokens, TLS: config.TLS, Memory: config.Memory,
			Stale: time.Duration(f.StaleMs) * time.Millisecond, MaxMessageBytes: config.MaxBodyBytes, MaxCopyBytes: config.MaxLoadBytes,
			PostgresDialect: f.Dialect == "postgres", Forward: http.Forward, Version: config.Version, Logger: config.Logger,
		})
	}}
}
