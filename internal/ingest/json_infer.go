package ingest

import (
	"fmt"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

// inferJSON adds the columns of a file to a new table.
func inferJSON(f *file, table *inference) error {
	r := jsonReaders.Get().(*jsonReader)
	defer r.release()
	return r.read(f, &jsonGuess{table: table, fileName: f.name, lastRow: map[*guessedColumn]int64{}})
}

// jsonGuess is the sink that describes JSON rows.
type jsonGuess struct {
	table    *inference
	fileName string
	// members holds the current row. It counts only once the row is known to be whole and sound.
	members []rawMember
	names   []byte
	values  scanner
	// lastRow tells for each column the last row that had it.
	lastRow map[*guessedColumn]int64
	rows    int64
}

type rawMember struct{ name, value []byte }

func (j *jsonGuess) begin() { j.members, j.names = j.members[:0], j.names[:0] }

func (j *jsonGuess) member(d *decoder, name []byte) error {
	if len(j.members) > 2*schema.MaxColumns {
		return fault.Bad(fault.StateLimit, "the row has more than the limit of %d columns", schema.MaxColumns)
	}
	j.names = append(j.names, name...)
	name, start := j.names[len(j.names)-len(name):], d.pos
	err := d.skipValue()
	if !isReserved(name) {
		j.members = append(j.members, rawMember{name, d.data[start:d.pos]})
	}
	return err
}

func (j *jsonGuess) finishAt(at place) error {
	j.rows++
	for _, member := range j.members {
		column, err := j.table.column(member.name)
		if err != nil {
			return err
		}
		if j.lastRow[column] == j.rows {
			return errRepeatedColumn(column.name)
		}
		j.lastRow[column] = j.rows
		if err := column.noteJSON(&j.values, member.value, j.fileName, at); err != nil {
			return fmt.Errorf("column %q: %w", column.name, err)
		}
	}
	return nil
}

func (j *jsonGuess) reject(line int64, err error) error { return j.table.options.skip(line, err) }
