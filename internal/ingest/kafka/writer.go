package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/debezium"
	"tarn/internal/ingest/source"
)

const (
	// maxCommitBytes and maxCommitTime bound a commit while catching up. Its rows go to files, and not to memory.
	maxCommitBytes, maxCommitTime = 1 << 30, 2 * time.Second
	// maxHeldBytes bounds a commit whose records stay in memory.
	maxHeldBytes = 16 << 20
	// recordBytes is about what a record takes besides its key and its value.
	recordBytes = 200
)

// errCommitFirst means that a record can only be the first of a commit. Nothing that it has done need be taken back.
var errCommitFirst = errors.New("the records before this one must be committed first")

// writer turns records into commits.
type writer struct {
	*settings
	ctx     context.Context
	sink    source.Sink
	lag     *lag
	decoder *decoder
	// at is the position of the last commit.
	at position
	// open is nil between commits.
	open    *commit
	deleted movedRows
	pieces  []*piece
}

func sizeOf(records []*kgo.Record) (bytes int64) {
	for _, r := range records {
		bytes += int64(len(r.Key) + len(r.Value) + recordBytes)
	}
	return bytes
}

// write may leave a commit open. After an error, one that is still open has only good records (K1).
func (w *writer) write(records []*kgo.Record, moreFollow bool) error {
	for len(records) > 0 {
		if err := w.begin(records, moreFollow); err != nil {
			return err
		}
		taken, err := w.take(records)
		switch records = records[taken:]; {
		case err == nil:
		case errors.Is(err, errCommitFirst):
			err = w.commit()
		case !isBad(err):
			w.discard()
		default:
			err = cmp.Or(w.commit(), w.errStopped(records[0], err))
		}
		if err != nil {
			return err
		}
	}
	if w.open != nil && w.open.isFull() {
		return w.commit()
	}
	return nil
}

func (w *writer) begin(records []*kgo.Record, moreFollow bool) error {
	if w.open != nil && (w.open.isLarge || !moreFollow) {
		return nil
	}
	// A commit that was admitted as a small one must not grow.
	if err := w.commit(); err != nil {
		return err
	}
	size := int64(maxCommitBytes)
	if !moreFollow {
		size = sizeOf(records[:min(len(records), maxSurveyed)])
	}
	tx, err := w.sink.Begin(w.ctx, size)
	if err != nil {
		return err
	}
	w.open = &commit{writer: w, tx: tx, to: w.at.clone(), began: time.Now(), isLarge: moreFollow}
	table, err := findTable(w.sink.Catalog(), w.table)
	if err == nil && table != nil {
		err = w.open.use(table)
	}
	if err != nil {
		w.discard()
	}
	return err
}

// take gives records to the open commit, and returns how many it took.
func (w *writer) take(records []*kgo.Record) (taken int, err error) {
	c := w.open
	defer func() { c.note(records[:taken]) }()
	if !c.parsesAhead() {
		return w.takeEach(records, 0, len(records))
	}
	for p := range w.parseAhead(records) {
		count, err := c.putPiece(p)
		if err != nil {
			return taken, err
		}
		if taken, err = w.takeEach(records, taken+count, taken+len(p.records)); err != nil {
			return taken, err
		}
	}
	return taken, nil
}

// takeEach takes some of the records one by one, and returns the index of the first that is left.
func (w *writer) takeEach(records []*kgo.Record, from, to int) (int, error) {
	for i := from; i < to; i++ {
		err := w.takeFirst(records[i:])
		if errors.Is(err, errOtherKey) && records[i].Value == nil && w.open.to.adjoins(records[:i], records[i]) {
			continue // Debezium sends a delete right before its tombstone, and compaction has not removed that.
		}
		if isBad(err) && w.rejects != "" {
			err = w.open.reject(records[i], err)
		}
		if err != nil {
			return i, err
		}
	}
	return to, nil
}

// takeFirst needs the other records only to choose the types of new columns.
func (w *writer) takeFirst(records []*kgo.Record) error {
	c, r := w.open, records[0]
	event, err := w.decoder.read(r)
	switch {
	case err != nil, event.Op == debezium.Nothing:
		return err
	case c.table == nil && (event.Op == debezium.Delete || event.Op == debezium.Truncate):
		return nil
	case c.table != nil:
		err = c.apply(r, event)
		if _, state := fault.Classify(err); state != fault.StateUndefinedColumn || !w.addsColumns(c.table) {
			return err
		}
	}
	fields, failure := w.decoder.newColumns(c.table, records)
	if failure != nil || fields == nil {
		return cmp.Or(failure, err, fault.Bad(fault.StateBadData, "the record has no value to make a table from"))
	}
	return c.addColumns(fields, r)
}

func (w *writer) addsColumns(table *schema.Table) bool {
	return w.unknown == "add" || w.unknown == "" && table.ID == w.at.MadeTable
}

func (w *writer) errStopped(r *kgo.Record, cause error) error {
	remedy := "Mend the table or an option and run ALTER SOURCE %[1]s RESUME, or set bad records aside with ALTER SOURCE %[1]s SET (on_error='skip')"
	if _, state := fault.Classify(cause); state == fault.StateUndefinedColumn && w.unknown != "add" {
		remedy = "Add the column and run ALTER SOURCE %[1]s RESUME, or have such columns added with ALTER SOURCE %[1]s SET (unknown='add')"
	}
	return fmt.Errorf("partition %d, offset %d: %w. %s", r.Partition, r.Offset, cause, fmt.Sprintf(remedy, w.name))
}

func (w *writer) discard() {
	if w.open != nil {
		w.open.tx.Close()
		w.open = nil
	}
}

// commit ends the open commit, if there is one.
func (w *writer) commit() error {
	c := w.open
	if c == nil || !c.isChanged && slices.Equal(c.to.Offsets, w.at.Offsets) {
		w.discard()
		return nil
	}
	stored, err := c.to.encode()
	if err == nil {
		err = c.tx.Commit(stored)
	}
	if w.discard(); err == nil {
		w.at = c.to
		w.lag.noteCommit(w.at.Offsets)
	} else if isBad(err) && c.batch != nil && len(c.held) > 0 {
		return w.findRefused(c.held, err)
	}
	return err
}

// findRefused halves records that the store has refused together, as for a UNIQUE index, until one is to blame.
func (w *writer) findRefused(records []*kgo.Record, cause error) error {
	if half := len(records) / 2; half > 0 {
		for _, part := range [][]*kgo.Record{records[:half], records[half:]} {
			if err := w.write(part, false); err != nil {
				return err
			}
			if err := w.commit(); err != nil {
				return err
			}
		}
		return nil
	}
	if w.rejects == "" {
		return w.errStopped(records[0], cause)
	}
	if err := w.begin(records, false); err != nil {
		return err
	}
	if err := w.open.reject(records[0], cause); err != nil {
		w.discard()
		return err
	}
	w.open.note(records)
	return w.commit()
}
