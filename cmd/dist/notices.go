package main

import (
	"bytes"
	"debug/elf"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const noticesHeader = `tarn is copyright the tarn authors, and is under the Apache License 2.0 in the file LICENSE.
Its programs also hold the following work of others, each under its own licence.
`

var (
	licenceName = regexp.MustCompile(`(?i)^([a-z0-9.]+[-_.])?((un)?licen[cs]e|copying)([-_.].*)?$`)
	// A notice goes with a licence, and is none by itself.
	noticeName = regexp.MustCompile(`(?i)^(notices?|patents|copyright)(\.txt|\.md)?$`)
	sourceName = regexp.MustCompile(`\.(go|sh|py)$`)
)

type module struct {
	Path, Version, Dir string
	Main               bool
}

// component is a module with the directories that give it code or embedded files.
type component struct {
	module
	dirs map[string]bool
}

// notices returns the licences of all that is linked into some packages.
func notices(packages []string) (string, error) {
	components, err := linkedComponents(packages)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	text.WriteString(noticesHeader)
	var failures []error
	for _, path := range slices.Sorted(maps.Keys(components)) {
		failures = append(failures, components[path].writeNotices(&text), writeBundled(&text, components[path].module))
	}
	return text.String(), errors.Join(failures...)
}

func linkedComponents(packages []string) (map[string]component, error) {
	var toolchain struct{ GOROOT, GOVERSION string }
	output, err := goCommand("env", "-json", "GOROOT", "GOVERSION")
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(output, &toolchain); err != nil {
		return nil, err
	}
	if output, err = goCommand(append([]string{"list", "-deps", "-json=Dir,Module,EmbedFiles"}, packages...)...); err != nil {
		return nil, err
	}
	components := map[string]component{}
	for packages := json.NewDecoder(bytes.NewReader(output)); packages.More(); {
		var listed struct {
			Dir        string
			Module     *module
			EmbedFiles []string
		}
		if err := packages.Decode(&listed); err != nil {
			return nil, err
		}
		owner := listed.Module
		if owner == nil {
			owner = &module{Path: "Go", Version: toolchain.GOVERSION, Dir: toolchain.GOROOT}
		}
		if _, seen := components[owner.Path]; !seen {
			components[owner.Path] = component{*owner, map[string]bool{}}
		}
		components[owner.Path].use(listed.Dir)
		for _, file := range listed.EmbedFiles {
			components[owner.Path].use(filepath.Dir(filepath.Join(listed.Dir, file)))
		}
	}
	return components, nil
}

// use adds dir and its parents within the module, since a licence covers what lies below it.
func (c component) use(dir string) {
	for ; len(dir) > len(c.Dir); dir = filepath.Dir(dir) {
		c.dirs[dir] = true
	}
	if !c.Main {
		c.dirs[c.Dir] = true
	}
}

func (c component) writeNotices(text *strings.Builder) error {
	licensed := c.Main
	for _, dir := range slices.Sorted(maps.Keys(c.dirs)) {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			isLicence := licenceName.MatchString(entry.Name()) && !sourceName.MatchString(entry.Name())
			if entry.IsDir() || !isLicence && !noticeName.MatchString(entry.Name()) {
				continue
			}
			path := filepath.Join(dir, entry.Name())
			content, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			licensed = licensed || isLicence && dir == c.Dir && len(bytes.TrimSpace(content)) > 0
			writeSection(text, strings.TrimSpace(c.Path+" "+c.Version)+": "+strings.TrimPrefix(path, c.Dir+"/"), string(content))
		}
	}
	if !licensed {
		return fmt.Errorf("%s %s is linked in, but there is no licence file in %s", c.Path, c.Version, c.Dir)
	}
	return nil
}

func writeSection(text *strings.Builder, title, content string) {
	rule := strings.Repeat("=", 100)
	fmt.Fprintf(text, "\n%s\n%s\n%s\n\n%s\n", rule, title, rule, strings.TrimRight(content, "\r\n"))
}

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
