package node

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/load"
	"tarn/internal/node/access"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/write"
)

// Load says where rows go that come one by one, as those of a COPY do.
type Load struct {
	Table string
	// Columns are those that the rows have. The rest get their defaults, which are worked out in Zone.
	Columns []schema.Field
	Zone    string
}

// AddLoad keeps the rows that read gives to put, and queues them as one step unless there are none.
func (t *Transaction) AddLoad(caller *Caller, to Load, read func(put func(fields []byte) error) error) (queued bool, err error) {
	if err := t.node.Admit(caller, Action{"COPY", access.Writer}); err != nil {
		return false, err
	}
	rows, out := &spooledRows{columns: to.Columns, spool: &t.spool, start: t.spool.Size}, bufio.NewWriterSize(&t.spool, spoolBuffer)
	err = read(func(fields []byte) error {
		rows.count++
		_, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(len(fields))))
		_, err := out.Write(fields)
		return err
	})
	if err == nil {
		err = out.Flush()
	}
	if err != nil || rows.count == 0 {
		return false, err
	}
	err = t.add(write.Step{Table: to.Table, Load: rows, Settings: instance.Settings{Zone: to.Zone}}, nil)
	return err == nil, err
}

const spoolBuffer = 64 << 10

// spooledRows is a write.Rows. Each row lies in the spool after its length.
type spooledRows struct {
	columns      []schema.Field
	spool        *load.Spool
	start, count int64
}

func (s *spooledRows) Each(table *schema.Table, visit func(fields []byte, given []bool) error) error {
	given, source := make([]bool, len(table.Columns)), make([]int, len(table.Columns))
	for i, column := range s.columns {
		position, found := table.ColumnIndex([]byte(column.Name))
		if !found || !table.Columns[position].Type.Equal(column.Type) {
			const message = "column %q of table %q has changed since its rows were sent; send them again"
			return fault.New(fault.Conflict, fault.StateConflict, message, column.Name, table.Name)
		}
		given[position], source[position] = true, i
	}
	in := bufio.NewReaderSize(s.spool.From(s.start), spoolBuffer)
	var sent, fields []byte
	var values [][]byte
	for line := range s.count {
		size, err := binary.ReadUvarint(in)
		if err == nil {
			sent = slices.Grow(sent[:0], int(size))[:size]
			_, err = io.ReadFull(in, sent)
		}
		if err != nil {
			return fmt.Errorf("read the rows of a load again: %w", err)
		}
		values, fields = row.Split(values[:0], sent), fields[:0]
		for position, i := range source {
			if given[position] {
				fields = row.AppendValue(fields, values[i])
			} else {
				fields = row.AppendNull(fields)
			}
		}
		if err := visit(fields, given); err != nil {
			return fmt.Errorf("line %d: %w", line+1, err)
		}
	}
	return nil
}
