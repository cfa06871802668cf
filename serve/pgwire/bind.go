package pgwire

import (
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/serve/pgwire/internal/values"
)

// layout is the form of a portal's rows.
type layout struct {
	codes   []int16
	zone    *time.Location
	columns []values.Column
	format  *format.Format
}

// checkCodes allows no format code, one for all values, or one for each.
func checkCodes(codes []int16, count int, of string) error {
	if len(codes) > 1 && len(codes) != count {
		return fault.Bad(stateProtocol, "the Bind message has %d formats for %d %s", len(codes), count, of)
	}
	for _, code := range codes {
		if code != pgproto3.TextFormat && code != pgproto3.BinaryFormat {
			return fault.Bad(fault.StateBadParameter, "unsupported format code: %d", code)
		}
	}
	return nil
}

func isBinary(codes []int16, i int) bool {
	return len(codes) > 0 && codes[min(i, len(codes)-1)] == pgproto3.BinaryFormat
}

func (s *preparedStatement) layOut(codes []int16, zone *time.Location) error {
	if s.layout != nil && s.layout.zone == zone && slices.Equal(s.layout.codes, codes) {
		return nil
	}
	if err := checkCodes(codes, len(s.columns), "columns"); err != nil && s.columns != nil {
		return err
	}
	columns := s.wireColumns(codes)
	s.layout = &layout{codes, zone, columns, values.Promised(columns, zone)}
	return nil
}

func (s *statement) wireColumns(codes []int16) []values.Column {
	columns := make([]values.Column, len(s.columns))
	for i := range columns {
		columns[i] = values.Column{Wire: values.WireOf(&s.columns[i].Type), Binary: isBinary(codes, i)}
	}
	return columns
}

func (p *portal) readParams(message *pgproto3.Bind) error {
	wires := p.statement.params
	if len(message.Parameters) != len(wires) {
		return fault.Bad(stateProtocol, "bind message supplies %d parameters, but the prepared statement requires %d", len(message.Parameters), len(wires))
	}
	if err := checkCodes(message.ParameterFormatCodes, len(wires), "parameters"); err != nil {
		return err
	}
	clear(p.params)
	for i, data := range message.Parameters {
		value, err := values.Decode(wires[i], isBinary(message.ParameterFormatCodes, i), data)
		if err != nil {
			return fmt.Errorf("parameter $%d: %w", i+1, err)
		}
		if name := p.names[i]; name != "" {
			p.params[name] = bindable(value)
		}
	}
	return nil
}

// bindable turns bytes into text, since the node takes only what JSON has.
func bindable(value any) any {
	switch value := value.(type) {
	case values.Bytes:
		return value.Escaped()
	case []any:
		for i, element := range value {
			value[i] = bindable(element)
		}
	}
	return value
}
