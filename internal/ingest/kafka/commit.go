package kafka

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/debezium"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
	"tarn/internal/ingest/source"
)

// commit gathers the rows and the rejects of some records.
type commit struct {
	writer *writer
	tx     source.Tx
	to     position
	began  time.Time
	bytes  int64
	// isLarge is set if it was admitted to grow, and isChanged if it defines the table.
	isLarge, isChanged bool
	// holds is set if the store may refuse it for one of its records, which are then all held.
	holds bool
	held  []*kgo.Record

	// table is nil until there is one, and batch until it is written to.
	table       *schema.Table
	batch       source.Batch
	isTruncated bool
	options     load.Options
	rows        load.Assembler
	keys        debezium.Keys
	rejects     *rejects

	// These are the record that is being applied, and its event.
	record *kgo.Record
	event  debezium.Event
	key    []byte
}

func (c *commit) use(table *schema.Table) error {
	c.table, c.options = table, c.writer.reading
	c.options.Default, c.options.Truncate = c.tx.Defaults(table), c.truncate
	c.keys.Get = func(key []byte) ([]byte, error) { return c.tx.Get(table, key) }
	c.holds = c.merges() || slices.ContainsFunc(table.Indexes, func(index schema.Index) bool { return index.Unique })
	return c.rows.Reset(table, &c.options, c.put)
}

// merges reports whether a row may leave a value unchanged.
func (c *commit) merges() bool { return c.writer.format == debeziumFormat && c.table.Keyed() }

func (c *commit) isVersioned() bool { return c.table.Options.VersionColumn != 0 }

func (c *commit) isFull() bool {
	return c.bytes >= maxCommitBytes || c.holds && c.bytes >= maxHeldBytes || time.Since(c.began) >= maxCommitTime
}

// note moves past records that have been dealt with.
func (c *commit) note(records []*kgo.Record) {
	for _, r := range records {
		c.to.pass(r)
	}
	if c.bytes += sizeOf(records); c.holds {
		c.held = append(c.held, records...)
	}
}

// addColumns makes the table if there is none. The record that needs them is left for the next commit.
func (c *commit) addColumns(fields []schema.Field, first *kgo.Record) (err error) {
	if c.batch != nil {
		return errCommitFirst
	}
	var table *schema.Table
	if c.table != nil {
		columns := make([]schema.Column, len(fields))
		for i, field := range fields {
			columns[i] = schema.Column{Name: field.Name, Type: field.Type}
		}
		table = c.table.WithColumns(columns)
	} else if table, err = c.writer.decoder.newTable(fields, first); err == nil {
		err = c.writer.checkTable(table)
	}
	if kind, _ := fault.Classify(err); kind == fault.Invalid {
		// The options are to blame, and would make every record bad.
		const message = "the first records make no table: %w. Correct the options, or create the table and run ALTER SOURCE %s RESUME"
		return parse.Fatal(fmt.Errorf(message, err, c.writer.name))
	} else if err != nil {
		return err
	}
	if err := c.tx.Define(c.table, table); err != nil {
		return err
	}
	if c.isChanged = true; c.table == nil {
		c.to.MadeTable = table.ID
	}
	return errCommitFirst
}

func (c *commit) apply(r *kgo.Record, e debezium.Event) error {
	if c.isTruncated {
		return errCommitFirst
	}
	c.record, c.event = r, e
	return c.writer.decoder.apply(r, e, &c.rows)
}

func (c *commit) startBatch(mode source.Mode) error {
	batch, err := c.tx.Write(c.table, mode)
	if err != nil {
		return parse.Fatal(err)
	}
	c.batch = batch
	return nil
}

func (c *commit) needBatch() error {
	switch {
	case c.batch != nil:
		return nil
	case c.merges():
		return c.startBatch(source.Merge)
	}
	return c.startBatch(source.Upsert)
}

// truncate takes a commit of its own.
func (c *commit) truncate() error {
	if len(c.to.Offsets) > 1 {
		return fault.Bad(fault.StateBadData, "the event truncates the table, and has no order among those of the topic's other partitions; "+
			"skip it, TRUNCATE the table and have Debezium take a snapshot")
	}
	if c.batch != nil {
		return errCommitFirst
	}
	c.isTruncated = true
	return c.startBatch(source.Replace)
}

func (c *commit) put(r load.Row) (err error) {
	if err := c.needBatch(); err != nil {
		return err
	}
	if !c.merges() && !c.isVersioned() {
		return c.store(r)
	}
	if c.key, err = row.AppendKey(c.key[:0], c.table, r.Fields); err != nil {
		return err
	}
	if r.HasUnchanged && c.event.Op == debezium.Insert {
		r = c.writer.deleted.fillIn(c.event, c.table, r)
	}
	isMoved := r.Deleted && hasNewKey(c.record)
	// Neither a tombstone nor the usual event of Debezium has the version of the row that it deletes.
	takesVersion := r.Deleted && c.isVersioned() && (c.merges() || c.event.Op == debezium.Delete)
	if isMoved || takesVersion {
		stored, err := c.storedRow()
		if err != nil || stored == nil {
			return err
		}
		if r.Fields = stored; isMoved {
			c.writer.deleted.add(c.event, c.table, stored)
		}
	}
	return c.keys.Write(c.key, r, c.store)
}

// storedRow returns that of the current key as it is by now, or nil.
func (c *commit) storedRow() ([]byte, error) {
	if isWritten, isPresent := c.keys.Written(c.key); isPresent {
		return nil, errCommitFirst
	} else if isWritten {
		return nil, nil
	}
	return c.keys.Get(c.key)
}

func (c *commit) store(r load.Row) error {
	if r.Deleted {
		return c.batch.Delete(r.Fields)
	}
	return c.batch.Put(r.Fields, r.Given)
}

// reject returns no error that is the record's own.
func (c *commit) reject(r *kgo.Record, cause error) (err error) {
	if c.rejects == nil {
		c.rejects, err = beginRejects(c.tx, c.writer.sink.Catalog(), c.writer.rejects)
	}
	if err == nil {
		err = c.rejects.add(r, cause)
	}
	if err != nil {
		return parse.Fatal(fmt.Errorf("partition %d, offset %d is bad, and table %q does not take it: %w", r.Partition, r.Offset, c.writer.rejects, err))
	}
	return nil
}
