package scenario

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"tarn/loadgen/drive"
	"tarn/loadgen/report"
	"tarn/loadgen/suite"
)

// A match is a trial in which tarn and DuckDB get the same tables and the same queries.
type match struct {
	*trial
	duck *drive.Server
	// The times are those of the queries that both sides answered.
	own, theirs suiteTimes
}

func newMatch(ctx context.Context, t *trial) (*match, error) {
	duck, err := t.peers.DuckDB(ctx)
	return &match{trial: t, duck: duck}, err
}

func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

type duckColumn struct {
	Name string `json:"column_name"`
	Type string `json:"column_type"`
	Null string
}

// copyTable gives tarn a table with the columns of DuckDB's, has load fill it, and counts the rows on both sides.
// It adds tarn's time, up to the end of its copy for SQL. A table that is there is never dropped or added to, since
// the names are not the benchmark's own.
func (m *match) copyTable(ctx context.Context, name string, times *report.Series, load func() (drive.Outcome, error),
) (rows int64, err error) {
	name = quoteName(name)
	var columns []duckColumn
	if err := m.duck.CallJSON(ctx, "/sql", "DESCRIBE FROM "+name, &columns); err != nil {
		return 0, err
	}
	definitions := make([]string, len(columns))
	for i, c := range columns {
		definitions[i] = quoteName(c.Name) + " " + c.Type
		if c.Null == "NO" {
			definitions[i] += " NOT NULL"
		}
	}
	count, want := "SELECT count(*) AS n FROM "+name, `{"n":%d}`
	err = times.Time(func() error {
		if err := (table{name: name, columns: strings.Join(definitions, ", ")}).create(ctx, m.server); err != nil {
			return err
		}
		m.undoAfter("DROP TABLE IF EXISTS " + name)
		loaded, err := load()
		if err != nil {
			return err
		}
		rows = loaded.Rows
		err = m.server.Execute(ctx, "CHECKPOINT")
		for i := 0; i < readsForACopy && err == nil; i++ {
			err = m.server.ExpectRow(ctx, count, want, rows)
		}
		return errors.Join(err, m.server.AwaitQuiet(ctx, m.copyLimit()))
	})
	if err != nil {
		return 0, err
	}
	return rows, m.duck.ExpectRow(ctx, count, want, rows)
}

// copyLimit bounds the wait for tarn's copy of a table. A server from --url may have other work, and never be quiet.
func (m *match) copyLimit() time.Duration {
	if m.server.Child == nil {
		return quietAfterLoad
	}
	return time.Hour
}

// undoAfter does nothing on a server that was started for a suite, since that is thrown away.
func (m *match) undoAfter(statement string) {
	if m.config.Suite != nil && m.server.Child != nil {
		return
	}
	m.cleanups = append(m.cleanups, func(err error) error { return errors.Join(err, undo(m.server, statement)) })
}

// coolDown restarts both sides, so that the next query is cold. A server from --url cannot be
// restarted, and then neither is DuckDB.
func (m *match) coolDown(ctx context.Context) error {
	if err := m.server.Execute(ctx, "CHECKPOINT"); err != nil {
		return err
	}
	if m.server.Child != nil {
		if err := errors.Join(m.server.Restart(ctx), m.duck.Restart(ctx)); err != nil {
			return err
		}
	}
	return m.server.AwaitQuiet(ctx, quietAfterLoad)
}

// A timedQuery is what a query has given so far.
type timedQuery struct {
	suite.Statement
	own, theirs querySide
	// answers are tarn's, without repeats. One that is too large to keep sets tooLarge.
	answers  [][]byte
	tooLarge bool
}

// A querySide has the seconds of a query, first cold and then hot. It is not asked again once it has failed.
type querySide struct {
	times report.Series
	err   error
}

func (s querySide) timing() report.Timing {
	if s.err != nil {
		return report.Timing{Error: s.err.Error()}
	}
	if len(s.times) == 0 {
		return report.Timing{}
	}
	return report.Timing{ColdSeconds: coldTime(s.times), HotSeconds: hotTime(s.times)}
}

func coldTime(s report.Series) float64 { return s[0] }

func hotTime(s report.Series) float64 { return s[1:].Median() }

// ask runs a query once on each side.
func (m *match) ask(ctx context.Context, q *timedQuery, round int) {
	for _, side := range drive.InTurn(round, &q.own, &q.theirs) {
		switch {
		case side.err != nil:
		case side == &q.own:
			side.err = side.times.Time(func() error { return m.askTarn(ctx, q) })
		default:
			var a *drive.Answer
			if a, side.err = sendSQL(ctx, m.duck, "/sql?rows=none", q.SQL); side.err == nil {
				side.times = append(side.times, time.Duration(a.Elapsed).Seconds())
			}
		}
	}
}

func (m *match) askTarn(ctx context.Context, q *timedQuery) error {
	resp, err := m.server.Open(ctx, http.MethodPost, drive.Uncached+"&format=typed", strings.NewReader(q.SQL))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, drive.MaxAnswerBytes))
	if err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return refusal(body)
	}
	rest, err := io.Copy(io.Discard, resp.Body)
	if rest > 0 {
		q.tooLarge = true
	} else if !slices.ContainsFunc(q.answers, func(known []byte) bool { return bytes.Equal(known, body) }) {
		q.answers = append(q.answers, body)
	}
	return err
}

// sendSQL gives a refusal in the server's words alone, since the report names the statement.
func sendSQL(ctx context.Context, s *drive.Server, target, sql string) (*drive.Answer, error) {
	a, err := s.Send(ctx, http.MethodPost, target, strings.NewReader(sql))
	if err == nil && a.Status != http.StatusOK {
		return nil, refusal(a.Body)
	}
	return a, err
}

func refusal(body []byte) error {
	var reply struct{ Error string }
	if json.Unmarshal(body, &reply) != nil || reply.Error == "" {
		reply.Error = string(body)
	}
	// After an empty line, DuckDB repeats the SQL.
	message, _, _ := strings.Cut(reply.Error, "\n\n")
	return errors.New(drive.Excerpt([]byte(message)))
}

func (m *match) reference(ctx context.Context, sql string) ([]byte, error) {
	a, err := sendSQL(ctx, m.duck, "/sql", sql)
	if err != nil {
		return nil, err
	}
	return a.Body, nil
}

// judge compares the answers, and adds the query to the result.
func (m *match) judge(ctx context.Context, q *timedQuery) report.Verdict {
	var found suite.Finding
	switch {
	case q.own.err != nil || q.theirs.err != nil:
		found.Verdict = report.Failed
	case q.tooLarge:
		found.Verdict, found.Detail = report.NotComparable, fmt.Sprintf("the answer is over %d MiB", drive.MaxAnswerBytes>>20)
	default:
		found = suite.Judge(ctx, m.reference, q.Statement, q.answers...)
	}
	if found.Verdict != report.Failed {
		m.own, m.theirs = append(m.own, q.own.times), append(m.theirs, q.theirs.times)
	}
	m.Queries = append(m.Queries, report.Query{
		Name: q.Name, Tarn: q.own.timing(), DuckDB: q.theirs.timing(), Verdict: found.Verdict, Detail: found.Detail,
	})
	return found.Verdict
}

// A suiteTimes has the seconds of each query, first cold and then hot.
type suiteTimes []report.Series

// totals gives the time of each pass.
func (s suiteTimes) totals() report.Series {
	totals := make(report.Series, len(s[0]))
	for _, query := range s {
		for pass, seconds := range query {
			totals[pass] += seconds
		}
	}
	return totals
}

// score is the geometric mean of each query's time over the better side's, both plus 10 ms,
// which keeps the quickest queries from deciding it.
func (s suiteTimes) score(other suiteTimes, pick func(report.Series) float64) float64 {
	const allowance = 0.01
	var logs float64
	for i := range s {
		t := pick(s[i])
		logs += math.Log((allowance + t) / (allowance + min(t, pick(other[i]))))
	}
	return math.Exp(logs / float64(len(s)))
}

// score records the totals. The target, if not 0, is for the hot one.
func (m *match) score(target float64) {
	if m.Failure() != nil {
		m.discount("a statement failed, or its answers differ")
	}
	own, theirs := m.own, m.theirs
	if len(own) == 0 {
		return
	}
	ownTotals, theirTotals := own.totals(), theirs.totals()
	m.CompareRepeats(report.AtMost(target, "the hot total time over DuckDB's").With(report.DuckDB),
		ownTotals[1:], theirTotals[1:])
	m.Compare(report.AtMost(0, "the cold total time over DuckDB's").With(report.DuckDB),
		ownTotals[0], theirTotals[0])
	m.Record("tarn's hot total", report.Seconds, ownTotals[1:]...)
	m.Record("DuckDB's hot total", report.Seconds, theirTotals[1:]...)
	m.Record("tarn's cold total", report.Seconds, ownTotals[0])
	m.Record("DuckDB's cold total", report.Seconds, theirTotals[0])
	m.Record("tarn's hot score", report.Times, own.score(theirs, hotTime))
	m.Record("DuckDB's hot score", report.Times, theirs.score(own, hotTime))
	m.Record("tarn's cold score", report.Times, own.score(theirs, coldTime))
	m.Record("DuckDB's cold score", report.Times, theirs.score(own, coldTime))
}
