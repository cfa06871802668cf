package json

import (
	"fmt"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/infer"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

// Infer adds the columns of a file to a new table.
func Infer(f *load.File, table *infer.Table) error {
	r := readers.Get().(*reader)
	defer r.release()
	return r.read(f, f.Content, &guess{table: table, fileName: f.Name, lastRow: map[*infer.Column]int64{}})
}

// guess is the sink that describes JSON rows.
type guess struct {
	table    *infer.Table
	fileName string
	// members holds the current row. It counts only once the row is known to be whole and sound.
	members []rawMember
	names   []byte
	values  parse.Scanner
	// lastRow tells for each column the last row that had it.
	lastRow map[*infer.Column]int64
	rows    int64
}

type rawMember struct{ name, value []byte }

func (j *guess) Begin() { j.members, j.names = j.members[:0], j.names[:0] }

func (j *guess) member(d *parse.Decoder, name []byte) error {
	if len(j.members) > 2*schema.MaxColumns {
		return fault.Bad(fault.StateLimit, "the row has more than the limit of %d columns", schema.MaxColumns)
	}
	j.names = append(j.names, name...)
	name, start := j.names[len(j.names)-len(name):], d.Pos
	err := d.SkipValue()
	if !load.IsReserved(name) {
		j.members = append(j.members, rawMember{name, d.Data[start:d.Pos]})
	}
	return err
}

func (j *guess) FinishAt(at load.Place, _ bool) error {
	j.rows++
	for _, member := range j.members {
		column, err := j.table.Add(member.name)
		if err != nil {
			return err
		}
		if j.lastRow[column] == j.rows {
			return load.RepeatedColumn(column.Name)
		}
		j.lastRow[column] = j.rows
		if err := column.NoteJSON(&j.values, member.value, j.fileName, at); err != nil {
			return fmt.Errorf("column %q: %w", column.Name, err)
		}
	}
	return nil
}

func (j *guess) Reject(line int64, err error) error { return j.table.Options.Skip(line, err) }
