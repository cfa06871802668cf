package iceberg

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	ice "github.com/apache/iceberg-go"

	"tarn/internal/base/fault"
)

// Reader returns a file by the path that the table gives it.
type Reader func(path string) ([]byte, error)

// File is a data file, or a delete file.
type File struct {
	Path string
	// Sequence orders the commits. A compaction can keep that of the files which it replaces.
	Sequence  int64
	Rows      int64
	Partition *Partition
}

// Manifest holds the live files of a manifest, which never changes.
type Manifest struct {
	Path    string
	Files   []File
	Deletes []*Delete
}

// Manifests returns the snapshot's manifests. It reads only those that known lacks.
func (s *Snapshot) Manifests(read Reader, known map[string]*Manifest) (manifests []*Manifest, err error) {
	listed, err := s.readList(read)
	if err != nil {
		return nil, err
	}
	for _, each := range listed {
		manifest := known[each.FilePath()]
		if manifest == nil {
			if manifest, err = s.readManifest(read, each); err != nil {
				return nil, err
			}
		}
		manifests = append(manifests, manifest)
	}
	return manifests, nil
}

func (s *Snapshot) readList(read Reader) (listed []ice.ManifestFile, err error) {
	if s.ManifestList == "" {
		for _, path := range s.embedded {
			listed = append(listed, ice.NewManifestFile(1, path, 0, 0, 0).AddedFiles(-1).Build())
		}
		return listed, nil
	}
	content, err := read(s.ManifestList)
	if err != nil {
		return nil, err
	}
	defer blame(s.ManifestList, &err)
	return ice.ReadManifestList(bytes.NewReader(content))
}

func errEncrypted(path string) error {
	return fault.Unsupported("%s is encrypted, which is not supported", path)
}

func (s *Snapshot) readManifest(read Reader, listed ice.ManifestFile) (manifest *Manifest, err error) {
	manifest = &Manifest{Path: listed.FilePath()}
	if len(listed.KeyMetadata()) > 0 {
		return nil, errEncrypted(manifest.Path)
	}
	content, err := read(manifest.Path)
	if err != nil {
		return nil, err
	}
	defer blame(manifest.Path, &err)
	// Avro has no end mark, so a file that is cut between two blocks would look whole.
	if int64(len(content)) < listed.Length() {
		return nil, fmt.Errorf("it has %d bytes, and should have %d", len(content), listed.Length())
	}
	// Statistics are most of a manifest. Only those of delete files are used.
	wanted := ice.ManifestEntryProjection{IncludePruningStats: listed.ManifestContent() == ice.ManifestContentDeletes}
	entries, err := ice.NewManifestReaderWithProjection(listed, bytes.NewReader(content), wanted)
	if err != nil {
		return nil, err
	}
	defer func() { _ = entries.Close() }()
	specID := int(listed.PartitionSpecID())
	if s.ManifestList == "" {
		specID, _ = entries.PartitionSpecID() // The oldest manifests have none, and the first spec.
	}
	partitions, err := s.partitionsOf(specID)
	for err == nil {
		var entry ice.ManifestEntry
		if entry, err = entries.ReadEntry(); err == nil && entry.Status() != ice.EntryStatusDELETED {
			err = manifest.add(entry, entries.Version(), partitions)
		}
	}
	if errors.Is(err, io.EOF) {
		return manifest, nil
	}
	return nil, err
}

func (m *Manifest) add(entry ice.ManifestEntry, version int, partitions *partitions) error {
	described := entry.DataFile()
	file := File{described.FilePath(), entry.SequenceNum(), described.Count(), partitions.of(described.Partition())}
	if version == 1 {
		file.Sequence = 0
	}
	format, content := described.FileFormat(), described.ContentType()
	isVector := format == ice.PuffinFile && content == ice.EntryContentPosDeletes
	switch {
	case file.Sequence < 0:
		return fmt.Errorf("%s has no sequence number", file.Path)
	case len(described.KeyMetadata()) > 0:
		return errEncrypted(file.Path)
	case !isVector && !isParquet(format):
		return fault.Unsupported("the Iceberg table's file %s is in the format %s, and tarn reads only Parquet", file.Path, format)
	case content == ice.EntryContentData:
		m.Files = append(m.Files, file)
		return nil
	}
	deletes, err := newDelete(file, described, isVector)
	m.Deletes = append(m.Deletes, deletes)
	return err
}

func isParquet(format ice.FileFormat) bool {
	return strings.EqualFold(string(format), string(ice.ParquetFile))
}
