package main

import (
	"bytes"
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
