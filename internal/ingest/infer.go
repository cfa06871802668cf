package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

// Inferred holds the columns that fit a body, and the body itself.
type Inferred struct {
	Columns []schema.Field
	body    spool
	// warnings names the values that made a column text.
	warnings []Warning
}

// Infer reads a whole body and chooses columns that fit every row of it. It does not look for a
// key, so rows that delete are for the caller to allow. The result must be closed.
func Infer(body io.Reader, options Options) (*Inferred, error) {
	inferred := &Inferred{body: spool{dir: options.TempDir}}
	if err := inferred.read(body, &options); err != nil {
		return nil, errors.Join(err, inferred.Close())
	}
	return inferred, nil
}

func (i *Inferred) read(body io.Reader, options *Options) (err error) {
	if len(options.epochs) == 1 && options.epochs[0].column == "" {
		return fault.Bad(fault.StateBadParameter, "epoch: for a new table, name the columns that are times, as in epoch=created:ms")
	}
	received := source{input: body, bytes: &allowance{limit: options.MaxBytes}}
	_, err = io.Copy(&i.body, &received)
	if err := received.explain(err, errReadingBody); err != nil {
		return err
	}
	guess := inference{options: options, byName: map[string]*guessedColumn{}}
	if err := new(unpacker).unpack(i.Body(), options, &guess); err != nil {
		return err
	}
	if i.Columns, err = guess.fields(); err != nil {
		return err
	}
	for position, column := range guess.columns {
		if i.Columns[position].Type.Kind == schema.Varchar {
			i.warnings = append(i.warnings, column.tally.warnings(column.name)...)
		}
	}
	return nil
}

// Body returns the body from its start, for Read with the options that Infer had.
func (i *Inferred) Body() io.Reader { return spooledBody{i.body.from(0)} }

// Close frees the body.
func (i *Inferred) Close() error { return i.body.close() }

// spooledBody tells Read that it need not spool a body again.
type spooledBody struct{ *io.SectionReader }

// inference gathers the columns of all the files in a body.
type inference struct {
	options *Options
	columns []*guessedColumn
	byName  map[string]*guessedColumn
	doubts  []settledDoubt
	folders folderGuess
	json    jsonReader
}

type guessedColumn struct {
	name string
	// shape describes the values in JSON and CSV files. declared is the type in Arrow and Parquet
	// files; it has no kind if they give none.
	shape     shape
	declared  schema.Type
	intervals intervalGuess
	// plainText is set if a CSV file has values in the column, which then cannot be JSON.
	plainText bool
	tally     tally
}

func (g *inference) readFile(f *file) error {
	if err := g.folders.note(f, g.options); err != nil {
		return err
	}
	switch f.kind {
	case jsonFile:
		return g.json.read(f, &jsonGuess{inference: g, fileName: f.name})
	case csvFile:
		return g.readCSV(f)
	}
	return readBatches(f, g.options.TempDir, g)
}

func isReserved(name []byte) bool { return isAny(name, schema.DeletedField, schema.RowIDColumn) }

// column returns the column of this name in any case, and adds it if it is new.
func (g *inference) column(name []byte) (*guessedColumn, error) {
	if column := g.byName[string(name)]; column != nil {
		return column, nil
	}
	folded := schema.Fold(string(name))
	if column := g.byName[folded]; column != nil {
		return column, nil
	}
	if len(g.columns) == schema.MaxColumns {
		return nil, fatal{fault.Bad(fault.StateLimit, "the body has more than the limit of %d columns", schema.MaxColumns)}
	}
	column := &guessedColumn{name: string(name)}
	g.columns, g.byName[folded], g.byName[column.name] = append(g.columns, column), column, column
	return column, nil
}

func (g *inference) open(source *arrow.Schema) (bool, error) {
	for i, name := range columnNames(fieldNames(source)) {
		if isReserved([]byte(name)) {
			continue
		}
		column, err := g.column([]byte(name))
		if err != nil {
			return false, err
		}
		if field := source.Field(i); field.Type.ID() != arrow.NULL {
			column.intervals.note(field)
			if column.declared, err = column.widen(column.declared, storable(storedType(field))); err != nil {
				return false, err
			}
		}
	}
	return false, nil
}

func (*inference) read(arrow.RecordBatch) error { return nil }

func (c *guessedColumn) widen(a, b schema.Type) (schema.Type, error) {
	wider, ok := widen(a, b)
	if !ok {
		return wider, fault.Bad(fault.StateBadData, "column %q is %s in one file and %s in another; create the table first", c.name, a, b)
	}
	return wider, nil
}

func (g *inference) fields() ([]schema.Field, error) {
	if len(g.columns) == 0 {
		return nil, fault.Bad(fault.StateBadData, "the body has no columns to make a table from")
	}
	fields := make([]schema.Field, len(g.columns))
	for i, column := range g.columns {
		t, err := column.widen(column.declaredType(g.options.Key), column.shape.choose())
		if err == nil && column.plainText && (t.Kind.IsNested() || t.Kind == schema.JSON) {
			_, err = column.widen(t, schema.Type{Kind: schema.Varchar})
		}
		if err != nil {
			return nil, err
		}
		fields[i] = schema.Field{Name: column.name, Type: withText(t)}
	}
	fields = g.folders.appendFields(fields, g.byName)
	for i, field := range fields {
		if !isMoment(field.Type.Kind) && namesEpoch(g.options.epochs, field.Name) {
			fields[i].Type = schema.Type{Kind: schema.TimestampTZ}
		}
	}
	return fields, g.checkDoubts(fields)
}

func (g *inference) checkDoubts(fields []schema.Field) error {
	kinds := make(map[string]schema.Kind, len(fields))
	for _, field := range fields {
		kinds[schema.Fold(field.Name)] = field.Type.Kind
	}
	for _, doubt := range g.doubts {
		if err := doubt.check(func(name string) schema.Kind { return kinds[schema.Fold(name)] }); err != nil {
			return err
		}
	}
	return nil
}

// jsonGuess is the sink that describes JSON rows.
type jsonGuess struct {
	*inference
	fileName string
	// members holds the current row. It counts only once the row is known to be whole and sound.
	members []rawMember
	names   []byte
	values  decoder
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
	if j.rows++; j.lastRow == nil {
		j.lastRow = map[*guessedColumn]int64{}
	}
	for _, member := range j.members {
		column, err := j.column(member.name)
		if err != nil {
			return err
		}
		if j.lastRow[column] == j.rows {
			return errRepeatedColumn(column.name)
		}
		j.lastRow[column] = j.rows
		if err := j.note(column, member.value, at); err != nil {
			return fmt.Errorf("column %q: %w", column.name, err)
		}
	}
	return nil
}

func (j *jsonGuess) note(column *guessedColumn, value []byte, at place) error {
	j.values.reset(value)
	if next := j.values.peek(); next == '[' || next == '{' || column.tally.closed {
		return column.shape.noteJSON(&j.values.scanner)
	}
	var one shape
	err := one.noteJSON(&j.values.scanner)
	if column.shape.merge(&one); column.tally.count(one.seen) {
		if value = bytes.TrimSpace(value); value[0] == '"' {
			value = value[1 : len(value)-1]
		}
		column.tally.keep(one.seen, j.fileName, at, value)
	}
	return err
}

func (g *inference) skips(err error) bool { return g.options.skips(err) }

// reject leaves the reporting of a skipped row to Read.
func (g *inference) reject(_ int64, err error) error {
	if g.skips(err) {
		return nil
	}
	return err
}

// withText makes VARCHAR of the parts of a type that no value has shown.
func withText(t schema.Type) schema.Type {
	if t.Kind == 0 {
		t.Kind = schema.Varchar
	}
	t.Fields = slices.Clone(t.Fields)
	for i := range t.Fields {
		t.Fields[i].Type = withText(t.Fields[i].Type)
	}
	return t
}
