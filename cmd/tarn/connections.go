package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"tarn/internal/base/schema"
	"tarn/internal/ingest/kafka"
	"tarn/internal/ingest/postgres"
	"tarn/internal/ingest/source"
	"tarn/internal/node/sources"
	"tarn/lake/iceberg"
)

type connectionFlags struct {
	Given []string `name:"connection" env:"TARN_CONNECTION" sep:"none" placeholder:"NAME=URL" help:"A server that sources can follow, such as shop=postgres://… or bus=kafka://…, or an Iceberg catalog, such as lake=iceberg+https://…. It can be repeated, or have several lines."`
	File  string   `name:"connection-file" env:"TARN_CONNECTION_FILE" placeholder:"FILE" help:"A file with such lines. Unlike a flag, it does not show among the system's processes."`

	byName   map[string]source.Connection
	catalogs map[string]*iceberg.Catalog
}

// connectionKinds has, by a URL's scheme, what checks the URL. None connects yet, and no error repeats its URL.
var connectionKinds = map[string]func(url string) (source.Connection, error){
	"postgres": postgres.Open, "postgresql": postgres.Open, "kafka": kafka.Open,
}

func (f *connectionFlags) read() error {
	f.byName, f.catalogs = map[string]source.Connection{}, map[string]*iceberg.Catalog{}
	for _, given := range f.Given {
		// An administrator can read the arguments at /debug/pprof/cmdline.
		for i := range os.Args {
			os.Args[i] = strings.Replace(os.Args[i], given, "(hidden)", 1)
		}
		if err := f.addLines(strings.Split(given, "\n")); err != nil {
			return fmt.Errorf("--connection: %w", err)
		}
	}
	if f.File == "" {
		return nil
	}
	lines, err := readLines("--connection-file", f.File)
	if err != nil {
		return err
	}
	if err := f.addLines(lines); err != nil {
		return fmt.Errorf("--connection-file: %w", err)
	}
	return nil
}

func (f *connectionFlags) addLines(lines []string) error {
	for _, line := range lines {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, url, hasName := strings.Cut(line, "=")
		if name = strings.TrimSpace(name); !hasName || !sources.IsName(name) {
			return errors.New("write each as NAME=URL, with a name of letters, digits, _ and -")
		}
		if err := f.add(name, strings.TrimSpace(url)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (f *connectionFlags) add(name, url string) (err error) {
	scheme, _, _ := strings.Cut(url, "://")
	open := connectionKinds[scheme]
	switch name = schema.Fold(name); {
	case open == nil && !slices.Contains(iceberg.CatalogSchemes, scheme):
		schemes := append(slices.Sorted(maps.Keys(connectionKinds)), iceberg.CatalogSchemes...)
		return fmt.Errorf("the URL must start with one of %s://", strings.Join(schemes, "://, "))
	case f.byName[name] != nil || f.catalogs[name] != nil:
		return errors.New("the name is given twice")
	case open == nil:
		f.catalogs[name], err = iceberg.OpenCatalog(url)
		return err
	}
	f.byName[name], err = open(url)
	return err
}
