package main

import (
	"debug/elf"
	_ "embed"
	"fmt"
	"slices"
	"strings"
)

// DuckDB's static libraries come with DuckDB's own licence only, so the notices of what they
// bundle are kept here. They hold for one version of the libraries' module.
const (
	duckDBModules        = "go.duckdb.org/libduckdb/"
	duckDBNoticesVersion = "v0.20000.0"
)

//go:embed duckdb_notices.txt
var duckDBNotices string

// withoutTPC keeps DuckDB's TPC-H and TPC-DS generators out of the link. The server cannot call
// them, and the TPC's licence restricts their distribution. DuckDB's loader gets the JSON
// extension in their place, and registering that again does nothing.
const withoutTPC = "-Wl" +
	",--wrap=duckdb_extension_tpch_describe,--defsym=__wrap_duckdb_extension_tpch_describe=" + jsonExtension +
	",--wrap=duckdb_extension_tpcds_describe,--defsym=__wrap_duckdb_extension_tpcds_describe=" + jsonExtension

// Go tries the linker's options on an empty program. If that fails to link, it leaves out -no-pie,
// and the program has text relocations, which the systemd unit forbids.
const jsonExtension = "DEFINED(duckdb_extension_json_describe)?duckdb_extension_json_describe:0"

// noticedExtensions are the parts of DuckDB that duckDBNotices covers, in order.
var noticedExtensions = []string{"autocomplete", "core_functions", "httplib", "icu", "json", "loadable_extensions", "parquet"}

func writeBundled(text *strings.Builder, linked module) error {
	if !strings.HasPrefix(linked.Path, duckDBModules) {
		return nil
	}
	if linked.Version != duckDBNoticesVersion {
		return fmt.Errorf("%s is at %s, but cmd/dist/duckdb_notices.txt is for %s: compare it with that release's third_party directory, and then set duckDBNoticesVersion",
			linked.Path, linked.Version, duckDBNoticesVersion)
	}
	writeSection(text, linked.Path+" "+linked.Version+": what DuckDB bundles", duckDBNotices)
	return nil
}

// checkExtensions fails unless the program holds exactly the noticed extensions.
func checkExtensions(program string) error {
	file, err := elf.Open(program)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	symbols, err := file.DynamicSymbols()
	if err != nil {
		return err
	}
	var linked []string
	for _, symbol := range symbols {
		rest, hasPrefix := strings.CutPrefix(symbol.Name, "duckdb_extension_")
		if name, hasSuffix := strings.CutSuffix(rest, "_describe"); hasPrefix && hasSuffix {
			linked = append(linked, name)
		}
	}
	if slices.Sort(linked); !slices.Equal(linked, noticedExtensions) {
		return fmt.Errorf("the program holds DuckDB's extensions %v, but the notices are for %v", linked, noticedExtensions)
	}
	return nil
}
