package pgwire

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"

	"tarn/internal/base/fault"
	"tarn/internal/base/pgtext"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/node"
	"tarn/serve/pgwire/internal/copydata"
)

// copyRows runs COPY. The rows of one FROM STDIN are one step of the transaction.
func copyRows(c *session, p *portal) (string, error) {
	s := p.Statement
	if to := s.Find(0, "TO", "STDOUT"); to < s.Len() {
		return copyOut(c, s, to)
	}
	table, reader, err := readCopy(c, s)
	if err != nil {
		return "", err
	}
	response := pgproto3.CopyInResponse{ColumnFormatCodes: make([]uint16, len(reader.Columns))}
	if reader.Format == copydata.Binary {
		response.OverallFormat, response.ColumnFormatCodes = 1, slices.Repeat([]uint16{1}, len(reader.Columns))
	}
	c.send(&response)
	c.flush()
	caller, zone := c.client.caller(), c.settings.current.zone
	queued, err := c.client.steps.AddLoad(caller, table, reader.Columns, zone, func(put func([]byte) error) error {
		ctx, done := c.client.Context()
		defer done()
		data := &copyStream{session: c, ctx: ctx}
		err := reader.Read(data, put)
		if err == nil {
			// Whatever follows the end marker is ignored.
			_, err = io.Copy(io.Discard, data)
		}
		return err
	})
	if !queued {
		return "COPY 0", err
	}
	c.writes.gaps = append(c.writes.gaps, gap{len(c.out), func(reply node.Reply) error {
		c.complete("COPY", reply.Rows)
		return nil
	}})
	return "", nil
}

// copyStream reads CopyData messages up to CopyDone.
type copyStream struct {
	session *session
	ctx     context.Context
	rest    []byte
	total   int64
	err     error
}

func (s *copyStream) Read(buffer []byte) (int, error) {
	for len(s.rest) == 0 {
		if s.err != nil {
			return 0, s.err
		}
		s.rest, s.err = s.next()
	}
	n := copy(buffer, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

func (s *copyStream) next() ([]byte, error) {
	config := &s.session.server.config
	kind, body, err := s.session.next(pauseLimit)
	switch s.total += int64(len(body)); {
	case err != nil:
		return nil, err
	case s.ctx.Err() != nil:
		return nil, context.Cause(s.ctx)
	case s.total > config.MaxCopyBytes:
		return nil, fault.New(fault.TooLarge, fault.StateLimit, "the data is longer than the %d bytes that --max-load-gb allows", config.MaxCopyBytes)
	case kind == 'd':
		return body, nil
	case kind == 'c':
		return nil, io.EOF
	case kind == 'f':
		return nil, fault.Bad(fault.StateCanceled, "COPY from stdin failed: %s", fault.Excerpt(body[:max(len(body)-1, 0)]))
	case kind == 'H', kind == 'S':
		// Drivers send these after any Execute, before they know that it is a COPY.
		return nil, nil
	}
	return nil, violation("a message of type %q came in the middle of a COPY", kind)
}

var errCopyForm = fault.Unsupported("COPY takes only FROM STDIN and TO STDOUT, since SQL cannot reach the server's files; in psql, use \\copy")

func readCopy(c *session, s sqltext.Statement) (string, *copydata.Reader, error) {
	path, at := s.Name(1)
	names, at := namesIn(s, at)
	if len(path) == 0 || !s.Is(at, "FROM", "STDIN") {
		return "", nil, errCopyForm
	}
	if err := c.writes.admit(s); err != nil {
		return "", nil, err
	}
	catalog, err := c.client.catalog()
	if err != nil {
		return "", nil, err
	}
	table := catalog.Table(path[len(path)-1])
	if table == nil || len(path) > 1 && !slices.Contains([]string{"public", "main"}, schema.Fold(path[len(path)-2])) {
		return "", nil, fault.Bad(fault.StateUndefinedTable, "table %q does not exist", fault.Excerpt(path[len(path)-1]))
	}
	if names == nil {
		names = table.ColumnNames()
	}
	reader := &copydata.Reader{Zone: c.settings.current.location}
	for _, name := range names {
		position, found := table.ColumnIndex([]byte(name))
		if !found {
			return "", nil, fault.Bad(fault.StateUndefinedColumn, "table %q has no column %q", table.Name, fault.Excerpt(name))
		}
		column := &table.Columns[position]
		if slices.ContainsFunc(reader.Columns, func(earlier schema.Field) bool { return earlier.Name == column.Name }) {
			return "", nil, fault.Bad("42701", "column %q is named twice", column.Name)
		}
		reader.Columns = append(reader.Columns, schema.Field{Name: column.Name, Type: column.Type})
	}
	options, err := copyOptions(s.From(s.Skip(at+2, "WITH")))
	return table.Name, reader, errors.Join(err, reader.Configure(options))
}

// copyOptions reads the list in brackets, or the older form without them.
func copyOptions(s sqltext.Statement) (map[string]string, error) {
	options := map[string]string{}
	if s.Is(0, "(") && s.Closing(0) == s.Len()-1 {
		s = s.Slice(1, s.Len()-1)
	}
	for at := 0; at < s.Len(); at = s.Skip(at, ",") {
		name, next := nameAt(s, at), s.Skip(at+1, "AS")
		switch {
		case s.IsAny(at, "CSV", "BINARY"):
			options["format"], at = name, at+1
		case s.IsAny(at, "HEADER", "FREEZE") && (next == s.Len() || s.IsAny(next, ",", "CSV", "DELIMITER", "NULL", "QUOTE", "ESCAPE", "ENCODING")):
			options[name], at = "true", next
		case !s.IsAny(at, "FORMAT", "HEADER", "FREEZE", "DELIMITER", "NULL", "QUOTE", "ESCAPE", "ENCODING"):
			return nil, fault.Unsupported("the option %s of COPY is not supported", fault.Excerpt(s.Token(at)))
		case s.Kind(next) == sqltext.OtherString && s.Token(next)[0]|0x20 == 'e':
			options[name], at = string(pgtext.Unescape(nil, s.Token(next)[2:len(s.Token(next))-1])), next+1
		case s.Kind(next) == 0 || s.Kind(next) > sqltext.String:
			return nil, errSyntax(s, next)
		default:
			options[name], at = s.Unquoted(next), next+1
		}
	}
	return options, nil
}
