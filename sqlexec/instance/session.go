package instance

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/duck"
	"tarn/sqlexec/limit"
)

// Settings are what a request adds to its statements.
type Settings struct {
	// Params holds values as encoding/json decodes them with UseNumber, under folded names.
	Params map[string]any
	// Zone is empty for UTC.
	Zone string
}

// Sink opens the writer that takes a result.
type Sink func(columns []schema.Field) (format.Writer, error)

// Runner runs a query that tarn has written, and visits its rows.
type Runner func(query string, params map[string]any, visit func(fields []byte) error) error

// Mode says whether a transaction may write.
type Mode string

// The modes are spelt as in BEGIN.
const (
	ReadOnly  Mode = "READ ONLY"
	ReadWrite Mode = "READ WRITE"
)

// Session is a connection that is lent out.
type Session struct {
	*duck.Conn
	// Declared is the catalog that its transaction was begun for.
	Declared *Declared

	idle chan<- *Session
	zone string
	// rollBack and resets are the statements that undo what it has done.
	rollBack, resets string
	// endWriting is nil unless its transaction may write.
	endWriting func()
}

// Connect lends out a session that is in no transaction.
func (in *Instance) Connect() (*Session, error) {
	select {
	case s := <-in.idle:
		return s, nil
	default:
	}
	conn, err := in.db.Connect()
	if err != nil {
		return nil, err
	}
	if err := conn.Exec("USE " + Database + ";" + limit.Macros()); err != nil {
		conn.Close()
		return nil, err
	}
	return &Session{Conn: conn, idle: in.idle}, nil
}

// Release rolls back whatever the session has done (X3), and gives it back.
func (s *Session) Release() {
	if s.endWriting != nil {
		defer s.endWriting()
		s.endWriting = nil
	}
	if undo := s.rollBack + s.resets; undo == "" || s.Exec(undo) == nil {
		s.rollBack, s.resets = "", ""
		select {
		case s.idle <- s:
			return
		default:
		}
	}
	s.Close()
}

// Begin starts a transaction that sees the catalog (X2). An empty zone is UTC.
func (d *Declared) Begin(zone string, mode Mode) (*Session, error) {
	s, err := d.Connect()
	if err != nil {
		return nil, err
	}
	if err = s.SetZone(zone); err == nil && mode == ReadWrite {
		s.endWriting, err = d.beginWriting()
	}
	if err == nil {
		s.Declared, s.rollBack = d, "ROLLBACK;"
		err = s.Exec("BEGIN TRANSACTION " + string(mode))
	}
	if err == nil && d.Outdated() {
		err = ErrRetry
	}
	if err != nil {
		s.Release()
		return nil, err
	}
	return s, nil
}

// Transact lends use a transaction from Begin, and releases it.
func (d *Declared) Transact(zone string, mode Mode, use func(*Session) error) error {
	s, err := d.Begin(zone, mode)
	if err != nil {
		return err
	}
	defer s.Release()
	return use(s)
}

// Commit keeps what the transaction has done.
func (s *Session) Commit(ctx context.Context) error {
	err := s.Run(ctx, "COMMIT", nil)
	if err == nil {
		s.rollBack = ""
	}
	return err
}

// Zone returns the session's time zone.
func (s *Session) Zone() string { return s.zone }

// SetZone refuses a time zone that does not exist. An empty one is UTC.
func (s *Session) SetZone(zone string) error {
	zone = cmp.Or(zone, "UTC")
	if zone == s.zone {
		return nil
	}
	if strings.ContainsRune(zone, 0) || s.Exec("SET SESSION TimeZone = "+sqltext.Quote(zone)) != nil {
		if err := s.Exec("SELECT 1"); err != nil {
			return err
		}
		return fault.Bad(fault.StateBadParameter, "%q is not a time zone; give a name such as Europe/Oslo", fault.Excerpt(zone))
	}
	s.zone = zone
	return nil
}

// SetVariable gives a variable a text until Release.
func (s *Session) SetVariable(name, text string) error {
	s.resets += resetVariable(name)
	return s.Exec("SET VARIABLE " + name + " = " + sqltext.Quote(text))
}

// HasVariable reports whether SetVariable has given it a text.
func (s *Session) HasVariable(name string) bool {
	return strings.Contains(s.resets, resetVariable(name))
}

func resetVariable(name string) string { return "RESET VARIABLE " + name + ";" }

// Runner runs queries in the session.
func (s *Session) Runner(ctx context.Context) Runner {
	return func(query string, params map[string]any, visit func([]byte) error) error {
		return s.Each(ctx, query, params, visit)
	}
}

// Columns returns the columns of a query's result.
func (s *Session) Columns(ctx context.Context, query string, params map[string]any) ([]schema.Field, error) {
	rows, err := s.Query(ctx, query, params)
	if err != nil {
		return nil, err
	}
	rows.Close()
	return rows.Columns, nil
}

// Stream gives sink the rows of a query. It runs again, with casts, if it has a type that only DuckDB can spell.
func (s *Session) Stream(ctx context.Context, query string, params map[string]any, sink Sink) error {
	rows, err := s.Query(ctx, query, params)
	if err != nil {
		return err
	}
	if rows.Casts != nil {
		list := make([]string, len(rows.Casts))
		for i, cast := range rows.Casts {
			list[i] = fmt.Sprintf("#%d", i+1)
			if cast != "" {
				list[i] += "::" + cast
			}
			list[i] += " AS " + schema.Quote(rows.Columns[i].Name)
		}
		rows.Close()
		if rows, err = s.Query(ctx, "SELECT "+strings.Join(list, ", ")+" FROM ("+query+")", params); err != nil {
			return WithoutExcerpt(err)
		}
	}
	defer rows.Close()
	return Drain(rows, sink)
}

// Drain gives sink the rest of the rows.
func Drain(rows *duck.Rows, sink Sink) error {
	writer, err := sink(rows.Columns)
	if err != nil {
		return err
	}
	if columnar, ok := writer.(format.BatchWriter); ok {
		err = rows.Offer(columnar.WriteBatch, writer.Write)
	} else {
		err = rows.Each(writer.Write)
	}
	if err != nil {
		return err
	}
	return writer.Close()
}
