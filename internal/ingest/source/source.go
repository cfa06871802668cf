// Package source is what a kind of source, such as Postgres or Kafka, and the node know of each other.
//
// Invariants:
//   - O1: A source's rows and its position change in one commit, and only from the position before.
//   - O2: Nothing is acknowledged to the other side before it is committed.
//   - O3: No error, option or position has a connection's address or password.
//
// An error whose fault.Kind is Invalid or TooLarge stops a source, and should give the remedy. After any other, it is
// followed again from its last commit.
package source

import (
	"context"
	"time"

	"tarn/internal/base/column"
	"tarn/internal/base/schema"
)

// Connection is the way to one server. It is safe for concurrent use.
type Connection interface {
	// Kind is a word such as postgres.
	Kind() string
	// Prepare checks a new or altered source against the server, and changes nothing there.
	Prepare(ctx context.Context, request Request) (Plan, error)
	// Follow takes changes from the sink's position on, until it fails or the context ends.
	Follow(ctx context.Context, source *schema.Source, sink Sink) error
	// Release removes what the server keeps for a source.
	Release(ctx context.Context, source *schema.Source) error
}

// Request is a source that is about to be stored. It does not have its Tables yet.
type Request struct {
	Source  *schema.Source
	Catalog *schema.Catalog
	// Before is the same source as it is stored, or nil for a new one.
	Before *schema.Source
	// Position is empty for a source that is new, or is to start anew.
	Position schema.Position
}

// Plan is what is committed with a source.
type Plan struct {
	// Tables names all that it writes, and Create defines those of them that are to be made now.
	Tables   []string
	Create   []*schema.Table
	Position schema.Position
	// Spent names the options that have acted once, and are not stored.
	Spent []string
}

// Sink takes the changes of one source. One goroutine at a time may use it, but any may Report.
type Sink interface {
	// Position is that of the last commit.
	Position() schema.Position
	// Catalog is the newest.
	Catalog() *schema.Catalog
	// Begin starts a commit of about so many bytes, once there is memory for it.
	Begin(ctx context.Context, bytes int64) (Tx, error)
	// Report says that the source works, and how far it has come.
	Report(Progress)
	// TempDir is for spooling.
	TempDir() string
}

// Progress is for users to see.
type Progress struct {
	// IsCopying is set during a first copy, which has read Done rows of about Total.
	IsCopying   bool
	Done, Total int64
	// CurrentAt is a time before which all changes have been committed. Zero leaves it as it was.
	CurrentAt time.Time
	// Behind is what has yet to be committed, in the kind's own unit: bytes of a log, or records.
	Behind int64
}

// Tx gathers one commit, and ends with Close.
type Tx interface {
	// Define makes a table whose ID is 0, in the place of any that has its name, and else alters one. from is the
	// definition that it follows, or nil. The commit fails unless that is still the catalog's.
	Define(from, table *schema.Table) error
	// Write starts the one batch of a table, whose rows are in this definition's layout.
	Write(table *schema.Table, mode Mode) (Batch, error)
	// Get returns the committed row of a key in this definition's layout, or nil. The caller may keep it.
	Get(table *schema.Table, key []byte) ([]byte, error)
	// Defaults is for load.Options.
	Defaults(table *schema.Table) func(column int) ([]byte, error)
	// Commit waits while tarn is full.
	Commit(to schema.Position) error
	Close()
}

// Mode says how a batch's rows meet the table's.
type Mode int

// Merge keeps the values of the columns that a row is not given, and Replace makes the batch the whole table.
const (
	Upsert Mode = iota
	Merge
	Replace
)

// Batch holds a commit's changes to one table, in order. Its methods are those of store.Batch.
type Batch interface {
	Put(fields []byte, given []bool) error
	Delete(fields []byte) error
	TakesColumns() bool
	PutColumns(rows column.Batch) (taken bool, err error)
	// Stage may be called once a batch has all its rows. It moves them to files, and frees its memory.
	Stage(ctx context.Context) error
}
