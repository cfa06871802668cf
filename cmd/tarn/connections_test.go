package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestConnectionsComeFromFlagsAndAFileAndNoErrorRepeatsOne(t *testing.T) {
	file := filepath.Join(t.TempDir(), "connections")
	if err := os.WriteFile(file, []byte("\ufeff# the app\r\nShop = postgresql://u:secret@db.invalid/app?sslmode=disable \r\n\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	flags := connectionFlags{Given: []string{"a=postgres://one.invalid,two.invalid/x\nb=postgres:///x"}, File: file}
	if err := flags.read(); err != nil || len(flags.byName) != 3 || flags.byName["shop"] == nil {
		t.Errorf("got %v, %v", flags.byName, err)
	}
	for given, words := range map[string]string{
		"postgres://u:secret@db.invalid":                 "NAME=URL",
		"postgres://u:secret@db.invalid?sslmode=require": "NAME=URL",
		"a=mysql://u:secret@db.invalid":                  "postgres://",
		"a=host=db.invalid password=secret":              "postgres://",
		"a=postgres://u:secret/1@db.invalid":             "percent-encode",
		"a=postgres://u:secret@db.invalid?sslmode=maybe": "no valid Postgres URL",
		"shop=postgres://u:secret@db.invalid":            "twice",
	} {
		flags := connectionFlags{Given: []string{given}, File: file}
		if text := fmt.Sprint(flags.read()); !strings.Contains(text, words) || strings.Contains(text, "secret") || strings.Contains(text, "db.invalid") {
			t.Errorf("%s gives %s", given, text)
		}
	}
}
