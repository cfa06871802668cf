package node

import (
	"cmp"
	"context"
	"strings"
	"time"

	"tarn/internal/base/schema"
	"tarn/internal/store"
	"tarn/internal/store/attach"
)

// TableInfo describes a table to users.
type TableInfo struct {
	Name      string            `json:"name"`
	Columns   []ColumnInfo      `json:"columns"`
	Key       []string          `json:"key"`
	Indexes   []IndexInfo       `json:"indexes,omitempty"`
	Rows      *int64            `json:"rows"`
	Bytes     int64             `json:"bytes"`
	Version   schema.Commit     `json:"version"`
	Producers map[string]uint64 `json:"producers"`
	Options   map[string]string `json:"options"`
	// Location is the table's Delta table, or else what was attached.
	Location string         `json:"location"`
	Source   *attach.Status `json:"source,omitempty"`
	// MirroredBy names the source that keeps the table equal to one elsewhere.
	MirroredBy string `json:"mirrored_by,omitempty"`
	// Materialized is set for a materialized view.
	Materialized *MaterializedInfo `json:"materialized,omitempty"`
	// Error says why Rows is nil.
	Error string `json:"error,omitempty"`
}

// ColumnInfo describes a column to users.
type ColumnInfo struct {
	Name    string `json:"name"`
	Type    string `json:"type"`
	NotNull bool   `json:"not_null"`
	Default string `json:"default,omitempty"`
}

// IndexInfo describes a second key to users.
type IndexInfo struct {
	Name    string   `json:"name"`
	Columns []string `json:"columns"`
	Unique  bool     `json:"unique"`
	// Ready is false while it is being built.
	Ready bool `json:"ready"`
}

// Tables describes every table as of one commit. Producers' marks may be newer.
func (n *Node) Tables(caller *Caller) ([]TableInfo, schema.Commit, error) {
	if err := n.gate.admitRead(caller); err != nil {
		return nil, 0, err
	}
	snapshot := n.acquireListed()
	defer snapshot.Release()
	tables := make([]TableInfo, len(snapshot.Catalog.Tables))
	for i, definition := range snapshot.Catalog.Tables {
		table := snapshot.Table(definition.ID)
		info := TableInfo{
			Name: table.Name, Key: table.KeyNames(), Bytes: table.Bytes(), Version: table.Version.Commit,
			Producers: table.Producers(), Options: map[string]string{}, MirroredBy: table.MirroredBy,
		}
		// An index that is being rebuilt is worth waiting for, but a damaged table must not hide the others.
		if rows, err := snapshot.Count(table); err == nil {
			info.Rows = &rows
		} else if table.IndexFailed() {
			info.Error = err.Error()
		} else {
			return nil, 0, err
		}
		for _, column := range table.Columns {
			info.Columns = append(info.Columns, ColumnInfo{column.Name, column.Type.String(), column.NotNull, column.Default})
			if column.ID == table.Options.VersionColumn {
				info.Options["version_column"] = column.Name
			}
			if column.ID == table.Options.TTLColumn {
				info.Options["ttl_column"], info.Options["ttl"] = column.Name, table.Options.TTL
			}
		}
		if table.Materialized != nil {
			if info.Materialized = describeMaterialized(snapshot, table); !table.IsKept() {
				info.Options["refresh"] = table.Materialized.Refresh
			}
		}
		for _, index := range table.Indexes {
			info.Indexes = append(info.Indexes, IndexInfo{index.Name, table.NamesAt(index.Key), index.Unique, snapshot.CheckBuilt(table, &index) == nil})
		}
		if names := table.ClusterNames(); names != nil {
			info.Options["cluster_by"] = strings.Join(names, ",")
		}
		if table.Options.IsPlain {
			info.Options["publish"] = "plain"
		}
		if table.Options.EraseAfter != "" {
			info.Options["erase_after"] = table.Options.EraseAfter
		}
		if info.Location, info.Source = n.store.Location(table.ID), n.attached.Status(table); info.Source != nil {
			info.Location = info.Source.Path
		}
		tables[i] = info
	}
	return tables, snapshot.Commit, nil
}

// Catalog returns the definitions of the tables and views, as current as the caller asks.
func (n *Node) Catalog(caller *Caller) (*schema.Catalog, error) {
	if err := n.gate.admitRead(caller); err != nil {
		return nil, err
	}
	return n.store.Head().Catalog, nil
}

// HasColumn helps a door to read a list of names. It does not wait for the node to be current.
func (n *Node) HasColumn(table []byte, column string) (has bool) {
	if found := n.store.Head().Catalog.Find(table); found != nil {
		_, has = found.ColumnIndex([]byte(column))
	}
	return has
}

// MaterializedInfo describes a materialized view to users.
type MaterializedInfo struct {
	SQL     string   `json:"sql"`
	Sources []string `json:"sources"`
	// State is building, catching up, ready or failed.
	State string `json:"state"`
	// Done counts the rows that have been taken in, of Total, while it is built or catches up.
	Done  int64 `json:"done,omitempty"`
	Total int64 `json:"total,omitempty"`
	// RefreshedAt is set for a view with the option refresh.
	RefreshedAt time.Time `json:"refreshed_at,omitzero"`
	Error       string    `json:"error,omitempty"`
}

func describeMaterialized(snapshot *store.Snapshot, view *store.Table) *MaterializedInfo {
	progress := cmp.Or(view.Progress, &schema.Progress{})
	info := &MaterializedInfo{SQL: view.Materialized.Query, Sources: []string{}, State: "ready", Done: progress.Done, Total: progress.Total}
	for _, id := range view.Materialized.Sources {
		info.Sources = append(info.Sources, snapshot.Table(id).Name)
	}
	switch failure := snapshot.Failure(view); {
	case failure != nil:
		info.State, info.Error = "failed", failure.Error()
	case !progress.WasWhole:
		info.State = "building"
	case snapshot.IsBehind(view):
		info.State = "catching up"
	}
	if !view.IsKept() {
		info.RefreshedAt = progress.At.UTC()
	}
	return info
}

// viewPatience is how long a listing waits for the views that are a little behind, so that their numbers of rows are exact.
const viewPatience = time.Second

// acquireListed takes a snapshot for a listing of all tables.
func (n *Node) acquireListed() *store.Snapshot {
	var views []schema.TableID
	head := n.store.Head()
	for _, table := range head.Tables {
		if table.Progress.IsAnswer() && head.Failure(table) == nil {
			views = append(views, table.ID)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), viewPatience)
	defer cancel()
	if snapshot, err := n.store.AcquireFor(ctx, views); err == nil {
		return snapshot
	}
	return n.store.Acquire()
}
