// Package delta reads and writes the transaction log of a Delta Lake table.
package delta

import (
	"encoding/json"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

// LogDir is the directory of a table that holds its log.
const LogDir = "_delta_log"

// Action is one line of a commit, or one row of a checkpoint. One member is set.
type Action struct {
	Info     *Info     `json:"commitInfo,omitempty" parquet:"-"`
	Protocol *Protocol `json:"protocol,omitempty" parquet:"protocol"`
	Metadata *Metadata `json:"metaData,omitempty" parquet:"metaData"`
	Remove   *Remove   `json:"remove,omitempty" parquet:"remove"`
	Add      *Add      `json:"add,omitempty" parquet:"add"`
	Sidecar  *Sidecar  `json:"sidecar,omitempty" parquet:"-"`
}

// Info is what tarn uses of a commit's provenance.
type Info struct {
	Timestamp int64  `json:"timestamp"`
	Operation string `json:"operation"`
	Engine    string `json:"engineInfo"`
	// TarnCommit is the commit of the manifest that tarn has published.
	TarnCommit schema.Commit `json:"tarnCommit"`
}

// UnmarshalJSON skips what does not fit, since a writer may put any JSON here.
func (i *Info) UnmarshalJSON(data []byte) error {
	type plain Info
	_ = json.Unmarshal(data, (*plain)(i))
	return nil
}

// Protocol says what readers and writers must know.
type Protocol struct {
	Reader         int32    `json:"minReaderVersion" parquet:"minReaderVersion"`
	Writer         int32    `json:"minWriterVersion" parquet:"minWriterVersion"`
	ReaderFeatures []string `json:"readerFeatures,omitempty" parquet:"readerFeatures,list,optional"`
	WriterFeatures []string `json:"writerFeatures" parquet:"writerFeatures,list"`
}

// Metadata describes the table.
type Metadata struct {
	ID               string            `json:"id" parquet:"id"`
	Name             string            `json:"name" parquet:"name"`
	Format           Format            `json:"format" parquet:"format"`
	Schema           string            `json:"schemaString" parquet:"schemaString"`
	PartitionColumns []string          `json:"partitionColumns" parquet:"partitionColumns,list"`
	Configuration    map[string]string `json:"configuration" parquet:"configuration"`
}

// Format names the format of the data files.
type Format struct {
	Provider string            `json:"provider" parquet:"provider"`
	Options  map[string]string `json:"options" parquet:"options"`
}

// Add adds a file, less the rows that its deletion vector names.
type Add struct {
	// Path is a URI, relative to the table or absolute.
	Path string `json:"path" parquet:"path"`
	// Partition holds values by physical column name. An empty one is NULL.
	Partition  map[string]string `json:"partitionValues" parquet:"partitionValues"`
	Size       int64             `json:"size" parquet:"size"`
	Modified   int64             `json:"modificationTime" parquet:"modificationTime"`
	DataChange bool              `json:"dataChange" parquet:"dataChange"`
	Stats      string            `json:"stats" parquet:"stats"`
	Vector     *Vector           `json:"deletionVector,omitempty" parquet:"deletionVector"`
	// FirstVersion is the version that first added the path. Only a table with row tracking has it.
	FirstVersion int64 `json:"defaultRowCommitVersion,omitempty" parquet:"defaultRowCommitVersion,optional"`
}

// Remove removes the file that has this path and this deletion vector.
type Remove struct {
	Path       string  `json:"path" parquet:"path"`
	Deleted    int64   `json:"deletionTimestamp" parquet:"deletionTimestamp"`
	DataChange bool    `json:"dataChange" parquet:"dataChange"`
	Vector     *Vector `json:"deletionVector,omitempty" parquet:"deletionVector"`
}

// InfoOf returns the zero Info if a commit has none.
func InfoOf(commit []Action) Info {
	for _, action := range commit {
		if action.Info != nil {
			return *action.Info
		}
	}
	return Info{}
}

// Sidecar names a file in _sidecars that holds more of a checkpoint.
type Sidecar struct {
	Path string `json:"path"`
}

const (
	featureColumnMapping = "columnMapping"
	maxReaderVersion     = 3
)

// readerFeatures lists those that tarn knows. Types that came with a feature are checked in the schema.
var readerFeatures = []string{
	featureColumnMapping, "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck",
	"typeWidening", "typeWidening-preview", "variantType", "variantType-preview",
}

func (p *Protocol) checkReadable() error {
	if p.Reader > maxReaderVersion {
		return fault.Unsupported("the Delta table needs reader version %d, and tarn knows up to %d", p.Reader, maxReaderVersion)
	}
	for _, feature := range p.ReaderFeatures {
		if !slices.Contains(readerFeatures, feature) {
			return fault.Unsupported("the Delta table needs the reader feature %q, which tarn does not support", fault.Excerpt(feature))
		}
	}
	return nil
}
