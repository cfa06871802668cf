package store

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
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
	s.lakeMu.Lock()
	pin, snapshot, logErr := s.lake.Pin(), s.Acquire(), s.log.Verify()
	s.lakeMu.Unlock()
	defer pin.Release()
	defer snapshot.Release()
	_, objects, lakeErr := pin.Verify(ctx)
	report := &Report{Commit: snapshot.Commit, Tables: len(snapshot.Tables), Files: len(objects), Findings: []string{}}
	report.Note(errors.Join(logErr, lakeErr))
	for _, table := range snapshot.Tables {
		report.Note(errors.Join(snapshot.checkTable(ctx, table), s.checkDeltaLog(ctx, table.ID)))
	}
	return report, ctx.Err()
}

// checkDeltaLog holds up tiering for one table's log at a time. A follower leaves it to the leader.
func (s *Store) checkDeltaLog(ctx context.Context, table schema.TableID) error {
	s.lakeMu.Lock()
	defer s.lakeMu.Unlock()
	if s.Follows() || ctx.Err() != nil {
		return nil
	}
	findings := s.lake.CheckLog(s.database, table)
	if findings != nil {
		s.tidy = false
	}
	return findings
}

// keyedDigest covers all that the index holds under a key.
type keyedDigest struct {
	rows, tombstones Digest
	buffer           []byte
}

func (d *keyedDigest) add(id schema.RowID, tombstone bool, key, fields []byte) {
	if d.buffer = append(append(d.buffer[:0], key...), fields...); tombstone {
		d.tombstones.Add(id, d.buffer)
	} else {
		d.rows.Add(id, d.buffer)
	}
}

func (s *Snapshot) checkTable(ctx context.Context, table *Table) error {
	if table.Source != nil {
		return s.checkAttached(ctx, table)
	}
	var inLake keyedDigest
	var key []byte
	var failures error
	for _, file := range table.lake.Files {
		failures = errors.Join(failures, s.base.store.lake.Scan(table.Table, file, nil, func(id schema.RowID, fields []byte) (err error) {
			if key, err = row.AppendKey(key[:0], table.Table, fields); err != nil {
				return err
			}
			inLake.add(id, file.Tombstones != 0, key, fields)
			return ctx.Err()
		}))
	}
	if failures != nil || !table.Keyed() {
		return failures
	}
	inIndex, err := s.digestIndex(ctx, table)
	if err == nil && (inIndex.rows != inLake.rows || inIndex.tombstones != inLake.tombstones) {
		err = fmt.Errorf("table %q: the key index (%d rows) differs from the lake (%d rows), and is being rebuilt", table.Name, inIndex.rows.Rows, inLake.rows.Rows)
		s.base.index.Condemn(err)
	}
	return err
}

// checkAttached only counts, since the files are another program's and may have moved on.
func (s *Snapshot) checkAttached(ctx context.Context, table *Table) error {
	if !table.Keyed() {
		return nil
	}
	inIndex, err := s.digestIndex(ctx, table)
	if rows := int64(table.lake.Live().GetCardinality()); err == nil && inIndex.rows.Rows != rows {
		err = fmt.Errorf("table %q: the key index (%d rows) differs from the attached files (%d rows), and is being rebuilt", table.Name, inIndex.rows.Rows, rows)
		s.base.index.Condemn(err)
	}
	return err
}

func (s *Snapshot) digestIndex(ctx context.Context, table *Table) (digest keyedDigest, err error) {
	if err := table.checkIndexed(); err != nil {
		return digest, err
	}
	cursor, err := s.base.index.Cursor(table.ID, nil, nil)
	if err != nil {
		return digest, err
	}
	for {
		key, found, err := cursor.Next(false)
		if key == nil || err != nil || ctx.Err() != nil {
			return digest, errors.Join(err, ctx.Err(), cursor.Close())
		}
		digest.add(found.ID, found.Tombstone, key, row.Fields(table.Table, found.Stored))
	}
}
