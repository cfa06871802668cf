package sqlexec

import (
	"context"
	"fmt"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// maxDefaultBatch is how many values of one default are worked out at once.
const maxDefaultBatch = 4096

// Defaults gives one write the values of a table's defaults that are not constants.
// One that only reads the clock has the same value for all the write's rows.
type Defaults struct {
	Executor *Executor
	Context  context.Context
	Table    *schema.Table
	// Zone is the writer's, and is empty for UTC.
	Zone string

	columns map[int]*defaultSupply
}

type defaultSupply struct {
	fields []byte
	batch  int
}

// Next returns the next field for the column at position.
func (d *Defaults) Next(position int) ([]byte, error) {
	if d.columns == nil {
		d.columns = map[int]*defaultSupply{}
	}
	column, supply := &d.Table.Columns[position], d.columns[position]
	if supply == nil {
		supply = &defaultSupply{}
		d.columns[position] = supply
	}
	if len(supply.fields) == 0 {
		supply.batch = min(8*supply.batch+1, maxDefaultBatch)
		if err := d.refill(column, supply); err != nil {
			return nil, err
		}
	}
	_, rest := row.Next(supply.fields)
	field := supply.fields[:len(supply.fields)-len(rest)]
	if column.DefaultVaries {
		supply.fields = rest
	}
	return field, nil
}

func (d *Defaults) refill(column *schema.Column, supply *defaultSupply) error {
	return d.Executor.mirror.withSession(func(s *session) error {
		if err := s.setZone(d.Zone); err != nil {
			return err
		}
		return s.Each(d.Context, fmt.Sprintf("%s FROM range(%d)", defaultQuery(column), supply.batch), nil, func(field []byte) error {
			supply.fields = append(supply.fields, field...)
			return nil
		})
	})
}
