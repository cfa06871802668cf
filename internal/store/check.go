package store

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/keyindex"
)

// Report is what a check has read and found.
type Report struct {
	Commit schema.Commit `json:"commit"`
	Tables int           `json:"tables"`
	Files  int           `json:"files"`
	// Findings is empty if all is well.
	Findings []string `json:"findings"`
}

// Note adds a finding for each error that err joins, unless the report has it.
func (r *Report) Note(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			r.Note(each)
		}
	} else if err != nil && !slices.Contains(r.Findings, err.Error()) {
		r.Findings = append(r.Findings, err.Error())
	}
}

// Digest sums up a set of rows, in any order. Digests compare only within one process.
type Digest struct {
	Rows int64
	sum  uint64
}

var digestSeed = maphash.MakeSeed()

// Add takes in one row.
func (d *Digest) Add(id schema.RowID, fields []byte) {
	d.Rows++
	d.sum += maphash.Comparable(digestSeed, [2]uint64{uint64(id), maphash.Bytes(digestSeed, fields)})
}

// Check verifies the checksums of the log and the lake, the Delta logs, and that the index equals the
// lake (S5). An index or a Delta log that fails is repaired. Writes go on meanwhile.
func (s *Store) Check(ctx context.Context) (*Report, error) {
	s.Tiering.mu.Lock()
	pin, snapshot := s.lake.Pin(), s.Acquire()
	// A follower leaves the log to the leader's check.
	var logErr error
	if term := s.Role.term.Load(); term != nil {
		logErr = term.log.Verify()
	}
	s.Tiering.mu.Unlock()
	defer pin.Release()
	defer snapshot.Release()
	_, objects, lakeErr := pin.Verify(ctx)
	report := &Report{Commit: snapshot.Commit, Tables: len(snapshot.Catalog.Tables), Files: len(objects), Findings: []string{}}
	report.Note(errors.Join(logErr, lakeErr))
	for _, table := range snapshot.Tables {
		report.Note(errors.Join(snapshot.checkTable(ctx, table), s.Tiering.checkDeltaLog(ctx, table.ID)))
	}
	return report, ctx.Err()
}

// checkDeltaLog holds up tiering for one table's log at a time. A follower leaves it to the leader.
func (t *Tiering) checkDeltaLog(ctx context.Context, table schema.TableID) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.role.Follows() || ctx.Err() != nil {
		return nil
	}
	findings := t.lake.CheckLog(t.database, table)
	if findings != nil {
		t.tidy = false
	}
	return findings
}

// keyedDigest covers all that the index holds under a key.
type keyedDigest struct {
	rows, tombstones Digest
	buffer           []byte
}

func (s *Snapshot) checkTable(ctx context.Context, table *Table) (err error) {
	var inLake, inIndex keyedDigest
	for _, file := range table.lake.Files {
		visit := withKeys(table.Table, file.Tombstones != 0, inLake.visitor(ctx, table))
		err = errors.Join(err, s.base.timeline.lake.Scan(table.Table, file, nil, visit))
	}
	if err != nil || !table.Keyed() {
		return err
	}
	if err := table.checkIndexed(); err != nil {
		return err
	}
	if err := s.eachIndexed(table, inIndex.visitor(ctx, table)); err != nil {
		return err
	}
	source, rows := "lake", inLake.rows.Rows
	agrees := inIndex.rows == inLake.rows && inIndex.tombstones == inLake.tombstones
	if table.External != nil {
		// Only the count can be compared, since the files are another program's and may have moved on.
		source, rows = "attached files", int64(table.lake.Live().GetCardinality())
		agrees = inIndex.rows.Rows == rows
	}
	if !agrees {
		err = fmt.Errorf("table %q: the key index (%d rows) differs from the %s (%d rows), and is being rebuilt",
			table.Name, inIndex.rows.Rows, source, rows)
		s.base.index.Condemn(err)
	}
	for i := 0; i < len(table.Indexes) && err == nil; i++ {
		err = s.checkSecond(ctx, table, &table.Indexes[i])
	}
	return err
}

// checkSecond compares a second key with the rows in the index, unless it is yet to be built.
func (s *Snapshot) checkSecond(ctx context.Context, table *Table, index *schema.Index) (err error) {
	if !isBuilt(s.base.index, table.Table, index) {
		return nil
	}
	var wanted, listed Digest
	var place []byte
	err = s.eachIndexed(table, func(key []byte, held keyindex.Row) error {
		if place, _ = placeOf(place, table.Table, index, key, held); place != nil {
			wanted.Add(0, place)
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	c := candidates{span: &Span{Index: index}}
	defer func() { err = errors.Join(err, c.close()) }()
	for err = c.open(nil, s, &Table{Table: table.Table}); err == nil; listed.Add(0, place) {
		if place, err = c.next(); place == nil {
			break
		}
	}
	if err == nil && wanted != listed {
		err = fmt.Errorf("table %q: index %q (%d rows) differs from the table (%d rows), and is being rebuilt", table.Name, index.Name, listed.Rows, wanted.Rows)
		s.base.index.Condemn(err)
	}
	return err
}

func (d *keyedDigest) visitor(ctx context.Context, table *Table) keyVisitor {
	return func(key []byte, held keyindex.Row) error {
		d.buffer = append(append(d.buffer[:0], key...), row.Fields(table.Table, held.Stored)...)
		if held.Tombstone {
			d.tombstones.Add(held.ID, d.buffer)
		} else {
			d.rows.Add(held.ID, d.buffer)
		}
		return ctx.Err()
	}
}
