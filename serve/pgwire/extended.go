package pgwire

import (
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/serve/pgwire/internal/values"
)

// prepared holds a session's statements and portals. The unnamed ones have the name "".
type prepared struct {
	statements map[string]*preparedStatement
	portals    map[string]*portal
	// bytes counts the memory of the statements.
	bytes int
	// spare is a portal that is no longer in use.
	spare *portal
	bind  pgproto3.Bind
}

// These bound a connection's memory. Drivers keep a few hundred statements.
const (
	maxStatements    = 10_000
	maxPreparedBytes = 64 << 20
	maxPortals       = 100
)

// preparedStatement is a statement with what the client has made of it.
type preparedStatement struct {
	*statement
	text     string
	declared []values.OID
	charged  int
	// layout is that of the last Bind, and the next is likely to have the same.
	layout *layout
}

// layout is the form of a portal's rows.
type layout struct {
	codes   []int16
	zone    *time.Location
	columns []values.Column
	format  *format.Format
}

func (c *session) parse(body []byte) error {
	var message pgproto3.Parse
	if err := decode(&message, body); err != nil {
		return err
	}
	p := &c.prepared
	// Should a queued write fail, the client would take this name to be still free.
	if message.Name == "" {
		p.dropStatement("")
	} else if err := c.settle(false); err != nil {
		return err
	} else if p.statements[message.Name] != nil {
		return fault.Bad("42P05", "prepared statement %q already exists", fault.Excerpt(message.Name))
	}
	if err := c.confirm(); err != nil {
		return err
	}
	s, err := c.prepare(message.Query, message.ParameterOIDs)
	if err != nil {
		return err
	}
	size := len(body) + s.size()
	if message.Name != "" && (len(p.statements) >= maxStatements || p.bytes+size > maxPreparedBytes) {
		return fault.Bad(fault.StateLimit, "a connection can have %d prepared statements, of %d MiB in all; close or DEALLOCATE some", maxStatements, maxPreparedBytes>>20)
	}
	p.statements[message.Name] = &preparedStatement{statement: s, text: message.Query, declared: message.ParameterOIDs, charged: size}
	p.bytes += size
	c.signal(parseComplete)
	return nil
}

func (p *prepared) dropStatement(name string) {
	if s := p.statements[name]; s != nil {
		p.bytes -= s.charged
		delete(p.statements, name)
	}
}

func (p *prepared) dropPortal(name string) {
	if old := p.portals[name]; old != nil {
		delete(p.portals, name)
		if old.drop(); old.state != queued {
			p.spare = old
		}
	}
}

func (p *prepared) dropPortals() {
	for name := range p.portals {
		p.dropPortal(name)
	}
}

func (p *prepared) portalBytes() (total int) {
	for _, open := range p.portals {
		total += open.size
	}
	return total
}

func errNoStatement(name string) error {
	return fault.Bad("26000", "prepared statement %q does not exist", fault.Excerpt(name))
}

// statementNamed prepares a statement again if the catalog or the settings have changed (P3).
func (c *session) statementNamed(name string) (*preparedStatement, error) {
	s := c.prepared.statements[name]
	if s == nil {
		return nil, errNoStatement(name)
	} else if err := c.confirm(); err != nil {
		return nil, err
	} else if c.current(s.statement) {
		return s, c.checkNotFailed(s.Statement)
	}
	fresh, err := c.prepare(s.text, s.declared)
	if err != nil {
		return nil, err
	}
	if len(fresh.params) != len(s.params) || !slices.EqualFunc(fresh.columns, s.columns, func(a, b schema.Field) bool {
		return a.Name == b.Name && values.WireOf(&a.Type) == values.WireOf(&b.Type)
	}) {
		return nil, values.ErrChanged
	}
	// The client still sends the parameters as they were described.
	renewed := *fresh
	renewed.params, s.statement = s.params, &renewed
	return s, nil
}

func (c *session) portalNamed(name string) (*portal, error) {
	p := c.prepared.portals[name]
	if p == nil {
		return nil, fault.Bad("34000", "portal %q does not exist", fault.Excerpt(name))
	}
	return p, c.checkNotFailed(p.Statement)
}

func (c *session) bind(body []byte) error {
	message, p := &c.prepared.bind, &c.prepared
	if err := decode(message, body); err != nil {
		return err
	}
	s, err := c.statementNamed(message.PreparedStatement)
	switch {
	case err != nil:
		return err
	case message.DestinationPortal == "":
		p.dropPortal("")
	case p.portals[message.DestinationPortal] != nil:
		return fault.Bad("42P03", "portal %q already exists", fault.Excerpt(message.DestinationPortal))
	case len(p.portals) >= maxPortals || p.portalBytes() > maxPreparedBytes:
		return fault.Bad(fault.StateLimit, "a transaction can have %d open portals, with %d MiB of parameters; close some", maxPortals, maxPreparedBytes>>20)
	}
	if err := s.layOut(message.ResultFormatCodes, c.settings.location); err != nil {
		return err
	}
	bound := p.spare
	if p.spare = nil; bound == nil {
		bound = new(portal)
	}
	// Only a lookup is sure to have left its parameters to nothing else.
	params := bound.params
	if !bound.lookedUp || params == nil {
		params = map[string]any{}
	}
	*bound = portal{statement: *s.statement, layout: s.layout, zone: c.settings.zone, params: params, size: len(body)}
	if err := bound.readParams(message); err != nil {
		return err
	}
	p.portals[message.DestinationPortal] = bound
	c.signal(bindComplete)
	return nil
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

// bindable turns bytes into text, since the engine takes only what JSON has.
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

func (c *session) describe(body []byte) error {
	var message pgproto3.Describe
	if message.Decode(body) != nil || message.ObjectType != 'S' && message.ObjectType != 'P' {
		return fault.Bad(stateProtocol, "the Describe message is malformed")
	}
	if message.ObjectType == 'P' {
		p, err := c.portalNamed(message.Name)
		if err == nil {
			c.describeRows(p.columns, p.layout.columns)
		}
		return err
	}
	s, err := c.statementNamed(message.Name)
	if err != nil {
		return err
	}
	description := pgproto3.ParameterDescription{}
	for _, wire := range s.params {
		description.ParameterOIDs = append(description.ParameterOIDs, wire.ID())
	}
	c.send(&description)
	c.describeRows(s.columns, s.wireColumns(nil))
	return nil
}

func (c *session) describeRows(fields []schema.Field, columns []values.Column) {
	if fields == nil {
		c.signal(noData)
	} else {
		c.out = values.AppendDescription(c.out, fields, columns)
	}
}

func (c *session) execute(body []byte) error {
	var message pgproto3.Execute
	if message.Decode(body) != nil {
		return fault.Bad(stateProtocol, "the Execute message is malformed")
	}
	p, err := c.portalNamed(message.Portal)
	if err != nil {
		return err
	}
	return c.run(p, int64(max(int32(message.MaxRows), 0)))
}

func (c *session) close(body []byte) error {
	var message pgproto3.Close
	switch err := message.Decode(body); {
	case err == nil && message.ObjectType == 'S':
		c.prepared.dropStatement(message.Name)
	case err == nil && message.ObjectType == 'P':
		c.prepared.dropPortal(message.Name)
	default:
		return fault.Bad(stateProtocol, "the Close message is malformed")
	}
	c.signal(closeComplete)
	return nil
}
