package shred

import (
	"cmp"
	"runtime"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go"
	"golang.org/x/sync/errgroup"

	"tarn/internal/base/column"
	"tarn/internal/base/fault"
	"tarn/internal/base/row"
)

// valuesPerHelper is the least work that is worth another goroutine.
const valuesPerHelper = 8 << 10

// WriteColumns adds the rows of a batch from a slot on, with consecutive values of Mapping.ID, which must be set.
// It stops at the end of a row group, and returns how many it has added.
func (w *Writer) WriteColumns(firstID int64, batch column.Batch, from int) (rows int, err error) {
	if err := w.writeBatch(); err != nil {
		return 0, err
	}
	w.start(bySample(batch.Len()-from, func(column int, _ *node, slot int) []byte {
		return row.At(batch[column].AppendField(nil, from+slot), 0)
	}))
	rowBytes := 1 + batch.Size()/batch.Len()
	rows = max(1, min(batch.Len()-from, w.GroupRows-w.group.rows, 1+(GroupBytes-w.group.bytes)/rowBytes))
	job := &columnJob{writer: w, batch: batch, firstID: firstID, from: from, to: from + rows}
	helpers := min(runtime.GOMAXPROCS(0)-1, len(batch), rows*len(batch)/valuesPerHelper)
	for len(w.helpers) < helpers {
		// The columns have leaves of their own, so the helpers can share the list.
		w.helpers = append(w.helpers, shredder{leaves: w.leaves})
	}
	var others errgroup.Group
	for i := range helpers {
		others.Go(func() error { return job.work(&w.helpers[i]) })
	}
	err = job.work(&w.shredder)
	if theirs := others.Wait(); theirs != nil || err != nil {
		return 0, cmp.Or(err, theirs)
	}
	w.group = amount{w.group.rows + rows, w.group.bytes + rows*rowBytes}
	return rows, w.endFullGroup()
}

// columnJob is some rows of a batch, whose columns are each taken by one goroutine. That relies on
// parquet-go's writers of columns sharing nothing but pools.
type columnJob struct {
	writer   *Writer
	batch    column.Batch
	firstID  int64
	from, to int
	taken    atomic.Int64
}

func (j *columnJob) work(s *shredder) (err error) {
	defer fault.Recover(&err)
	for err == nil {
		switch index := int(j.taken.Add(1)) - 1; {
		case index < len(j.batch):
			err = j.writeColumn(s, j.writer.layout.columns[index], &j.batch[index])
		case index == len(j.batch):
			err = j.writeIDs(s)
		default:
			return nil
		}
	}
	return err
}

func (j *columnJob) writeIDs(s *shredder) (err error) {
	for from := j.from; from < j.to && err == nil; from += batchRows {
		s.run = s.run[:0]
		for slot := from; slot < min(from+batchRows, j.to); slot++ {
			s.run = append(s.run, idCell(j.firstID+int64(slot-j.from)))
		}
		err = j.writer.writeLeaf(0, s.run)
	}
	return err
}

// writeColumn goes by short runs, since a page can end only between them.
func (j *columnJob) writeColumn(s *shredder, n *node, v *column.Vector) (err error) {
	for from := j.from; from < j.to && err == nil; {
		to := min(from+batchRows, j.to)
		if s.run = appendPlain(s.run[:0], n, v, from, to); len(s.run) > 0 {
			from += len(s.run)
			err = j.writer.writeLeaf(n.firstLeaf, s.run)
			continue
		}
		var field []byte
		for bytes := 0; from < to && bytes < batchBytes; from++ {
			field = v.AppendField(field[:0], from)
			s.add(n, row.At(field, 0), 0)
			bytes += len(field)
		}
		for leaf := n.firstLeaf; leaf < n.endLeaf && err == nil; leaf++ {
			err = j.writer.writeLeaf(leaf, s.leaves[leaf])
			s.leaves[leaf] = s.leaves[leaf][:0]
		}
		s.arena = s.arena[:0]
	}
	return err
}

// appendPlain appends the first few of some slots, or none unless Parquet has them much as the vector does.
func appendPlain(run []cell, n *node, v *column.Vector, from, to int) []cell {
	kind, tag := v.Type.Kind, n.tag(0)
	switch width := kind.Traits().Width; {
	case n.children != nil, kind.IsUnsigned():
	case n.form == parquet.ByteArray:
		for slot := from; slot < to && int(v.Offsets[slot]-v.Offsets[from]) < batchBytes; slot++ {
			run = append(run, bytesCell(v.Bytes(slot), tag))
		}
	case n.form == parquet.Double, n.form == parquet.Int64 && width == 8:
		run = appendNumbers[int64](run, v, from, to, tag)
	case n.form != parquet.Int32:
	case width == 4:
		run = appendNumbers[int32](run, v, from, to, tag)
	case width == 2:
		run = appendNumbers[int16](run, v, from, to, tag)
	case width == 1:
		run = appendNumbers[int8](run, v, from, to, tag)
	}
	for i := 0; v.Nulls > 0 && i < len(run); i++ {
		if v.IsNull(from + i) {
			run[i] = cell{tag: tagOf(nullKind, 0, n.defined-1, n.firstLeaf)}
		}
	}
	return run
}

func appendNumbers[T int8 | int16 | int32 | int64](run []cell, v *column.Vector, from, to int, tag uint64) []cell {
	for _, value := range arrow.GetData[T](v.Data)[from:to] {
		run = append(run, cell{bits: uint64(value), tag: tag})
	}
	return run
}
