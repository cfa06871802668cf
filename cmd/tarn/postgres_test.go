package main

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"tarn/internal/base/memory"
	"tarn/serve"
)

func TestAnOpenAddressOfAnotherDoorNeedsAToken(t *testing.T) {
	for _, d := range []*door{(&postgresFlags{Addr: ":0"}).door(serve.Config{}, nil), (&flightFlags{Addr: ":0"}).door(serve.Config{}, nil)} {
		_, err := listen(&accessFlags{}, serve.Access{}, nil, d)
		if err == nil || !strings.Contains(err.Error(), "--insecure") || !strings.HasPrefix(err.Error(), d.flag) {
			t.Errorf("%s: got %v", d.flag, err)
		}
	}
}

func TestPostgresClientsAreToldOfRecovery(t *testing.T) {
	flags, served := postgresFlags{Addr: "127.0.0.1:0"}, make(chan error, 1)
	door := flags.door(serve.Config{Memory: memory.NewLedger(1 << 20), Logger: slog.Default()}, nil)
	open, err := listen(&accessFlags{}, serve.Access{}, served, door)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := pgconn.Connect(t.Context(), "postgres://anyone@"+door.addr+"?sslmode=disable"); err == nil || !strings.Contains(err.Error(), "57P03") {
		t.Errorf("got %v", err)
	}
	if err := open.shutdown(time.Minute)(); err != nil || <-served != nil {
		t.Errorf("shutting down: %v", err)
	}
}
