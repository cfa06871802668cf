package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"
)

// SQL is the command that runs statements, or opens a shell for them.
type SQL struct {
	Statement verbatim   `arg:"" optional:"" name:"sql" help:"The SQL. Without it, it is read from standard input, or a shell opens on a terminal."`
	Format    string     `short:"f" placeholder:"NAME" help:"table (the default on a terminal), ndjson (in a pipe), json, csv, arrow, parquet or typed."`
	Param     []verbatim `short:"p" sep:"none" placeholder:"NAME=VALUE" help:"Bind a named parameter. A value that is JSON binds as such, and any other as text. Repeatable."`
	StaleMs   uint       `placeholder:"N" help:"Accept a cached answer that is up to N ms out of date."`
	TZ        string     `name:"tz" placeholder:"ZONE" help:"The time zone of the query. The default is UTC."`
	connection
}

// Help gives the examples for --help.
func (*SQL) Help() string {
	return `Examples:

  tarn sql "SELECT zone, sum(fare) FROM trips GROUP BY zone"
  tarn sql 'SELECT * FROM trips WHERE zone IN $zones' --param zones=[1,2]
  tarn sql "FROM trips" --format parquet > trips.parquet
  tarn sql < schema.sql
  tarn sql`
}

// Run prints the answer of the last statement.
func (s *SQL) Run() error { return s.run(context.Background(), systemConsole()) }

func (s *SQL) run(ctx context.Context, console *console) error {
	session, err := s.newSession(console)
	switch {
	case err != nil:
		return err
	case s.Statement != "" && s.Statement != "-":
		return session.execute(ctx, string(s.Statement))
	case s.Statement == "" && console.inTerminal:
		return runShell(ctx, session)
	}
	text, err := io.ReadAll(console.in)
	if err != nil {
		return fmt.Errorf("read standard input: %w", err)
	}
	return session.execute(ctx, strings.TrimPrefix(string(text), "\ufeff"))
}

// session holds what every statement of one command is sent with.
type session struct {
	server *server
	query  url.Values
	params map[string]any
}

func (s *SQL) newSession(console *console) (*session, error) {
	wanted, err := console.chooseFormat(s.Format)
	if err != nil {
		return nil, err
	}
	session := &session{query: url.Values{"format": {wanted}}, params: map[string]any{}}
	if s.StaleMs > 0 {
		session.query.Set("stale_ms", strconv.FormatUint(uint64(s.StaleMs), 10))
	}
	if s.TZ != "" {
		session.query.Set("tz", s.TZ)
	}
	for _, param := range s.Param {
		name, value, err := splitAssignment("--param", param)
		if err != nil {
			return nil, err
		}
		name = strings.TrimPrefix(name, "$")
		if session.params[name] = value; json.Valid([]byte(value)) {
			session.params[name] = json.RawMessage(value)
		}
	}
	session.server, err = s.connect(console)
	return session, err
}

func (s *session) execute(ctx context.Context, text string) error {
	// JSON would replace the bytes that are not UTF-8, and so change the statement.
	if !utf8.ValidString(text) {
		return fail(exitRefused, "the SQL is not UTF-8 text; save it as UTF-8")
	}
	body, err := json.Marshal(struct {
		SQL    string         `json:"sql"`
		Params map[string]any `json:"params,omitempty"`
	}{text, s.params})
	if err != nil {
		return err
	}
	return s.server.print(ctx, postJSON("/sql", s.query, body))
}
