// Package iceberg reads what an Iceberg table says of itself: its columns, its data files, and the delete
// files that apply to each. It opens no file. Its caller reads each one, and so decides where they may lie.
package iceberg

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"tarn/internal/base/fault"
)

// MetadataDir is the folder of a table that has its metadata files.
const MetadataDir = "metadata"

// maxMetadataBytes bounds what a packed metadata file can make the server hold.
const maxMetadataBytes = 256 << 20

// IsMetadata reports whether a name is that of a metadata file.
func IsMetadata(name string) bool {
	return strings.HasSuffix(strings.TrimSuffix(name, ".gz"), ".metadata.json")
}

// numbered captures the version in v3.metadata.json, and in 00003-UUID.metadata.json, which catalogs write.
var numbered = regexp.MustCompile(`^(?:v(\d{1,18})|(\d{1,18})-[[:xdigit:]-]{36})\.`)

// Newest chooses among the names in MetadataDir. It refuses where only a catalog can tell.
func Newest(names []string) (string, error) {
	newest, byVersion := int64(-1), map[int64][]string{}
	var byFolder, byCatalog string
	for _, name := range names {
		if match := numbered.FindStringSubmatch(name); match != nil && IsMetadata(name) {
			version, _ := strconv.ParseInt(match[1]+match[2], 10, 64)
			newest, byVersion[version] = max(newest, version), append(byVersion[version], name)
			if match[1] != "" {
				byFolder = name
			} else {
				byCatalog = name
			}
		}
	}
	const remedy = "attach the table through its catalog, or by one metadata file"
	// A catalog that takes over a table with versions such as v3 counts from 0 again.
	if byFolder != "" && byCatalog != "" {
		return "", badData("%s and %s are numbered by different writers, so the folder does not say what is current; %s", byFolder, byCatalog, remedy)
	}
	// Two first versions are two tables: one was dropped, and its files were left.
	for _, rivals := range [][]string{byVersion[newest], byVersion[0]} {
		if len(rivals) > 1 {
			return "", badData("%s and %s have the same version, so the folder does not say what is current; %s", rivals[0], rivals[1], remedy)
		}
	}
	if newest < 0 {
		return "", badData("no metadata file has a version in its name; %s", remedy)
	}
	return byVersion[newest][0], nil
}

// Metadata is one version of a table.
type Metadata struct{ parsed table.Metadata }

// ParseMetadata reads a metadata file, which may be packed.
func ParseMetadata(path string, content []byte) (_ *Metadata, err error) {
	defer blame(path, &err)
	if unpacked, err := gzip.NewReader(bytes.NewReader(content)); err == nil {
		if content, err = io.ReadAll(io.LimitReader(unpacked, maxMetadataBytes)); err != nil {
			return nil, err
		} else if len(content) == maxMetadataBytes {
			return nil, fmt.Errorf("it unpacks to over %d MiB; expire old snapshots", maxMetadataBytes>>20)
		}
	}
	parsed, err := table.ParseMetadataBytes(content)
	return &Metadata{parsed}, err
}

// Location is the folder in which the table was written.
func (m *Metadata) Location() string { return strings.TrimRight(m.parsed.Location(), "/") }

// Snapshot is a table's rows and columns at one moment.
type Snapshot struct {
	// ID is "" for a table that has never had rows, and so is ManifestList.
	ID           string
	ManifestList string

	metadata table.Metadata
	schema   *ice.Schema
	// embedded names the manifests of an early table that has no list of them.
	embedded []string
}

// Snapshot returns that of a branch, a tag or an ID, or for "" the current one. A branch has the
// table's columns, and the others have those that they were written with.
func (m *Metadata) Snapshot(name string) (*Snapshot, error) {
	s := &Snapshot{metadata: m.parsed, schema: m.parsed.CurrentSchema()}
	chosen, isBranch := m.parsed.CurrentSnapshot(), name == "" || name == table.MainBranch
	if !isBranch {
		chosen = nil
		if id, err := strconv.ParseInt(name, 10, 64); err == nil {
			chosen = m.parsed.SnapshotByID(id)
		}
		for refName, ref := range m.parsed.Refs() {
			if refName == name {
				chosen, isBranch = m.parsed.SnapshotByID(ref.SnapshotID), ref.SnapshotRefType == table.BranchRef
			}
		}
		if chosen == nil {
			return nil, badData("the Iceberg table has no branch, tag or snapshot %q", fault.Excerpt(name))
		}
	}
	if chosen == nil {
		return s, nil
	}
	s.ID, s.ManifestList, s.embedded = strconv.FormatInt(chosen.SnapshotID, 10), chosen.ManifestList, chosen.ManifestLocations
	for _, schema := range m.parsed.Schemas() {
		if !isBranch && chosen.SchemaID != nil && schema.ID == *chosen.SchemaID {
			s.schema = schema
		}
	}
	return s, nil
}

// TableUUID tells a table from one that was made again under its name.
func (s *Snapshot) TableUUID() string { return s.metadata.TableUUID().String() }

func badData(format string, args ...any) error { return fault.Bad(fault.StateBadData, format, args...) }

// blame is deferred. It lays the library's errors and panics to the file that it was given.
func blame(path string, err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("it is damaged: %v", cause)
	}
	if kind, _ := fault.Classify(*err); *err != nil && kind == fault.Internal {
		*err = badData("read %s as part of an Iceberg table: %w", path, *err)
	}
}
