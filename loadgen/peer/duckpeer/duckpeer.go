// Package duckpeer puts plain embedded DuckDB behind one route, so that it can be measured in
// a process of its own.
package duckpeer

import (
	"context"
	"crypto/subtle"
	"database/sql"
	"encoding/json"
	"errors"
	"net"
	"net/url"
	"strconv"
	"time"

	"github.com/duckdb/duckdb-go/v2"
	"github.com/valyala/fasthttp"
)

// keptConnections is above any workload's clients, so that none opens a connection while measured.
const keptConnections = 32

// maxStatementBytes has room for a query that lists the values of a large answer.
const maxStatementBytes = 256 << 20

var settings = url.Values{"autoinstall_known_extensions": {"false"}, "autoload_known_extensions": {"false"}}

// Serve answers POST /sql from the database in the file until ctx ends. Rows come back as JSON
// objects. The header Elapsed-Ns has the time that the library took, which leaves out HTTP and JSON.
// With rows=none, that is all the answer has. POST /arrow is described at export.
func Serve(ctx context.Context, listener net.Listener, file, token string) error {
	if token == "" {
		return errors.New("a token is needed, since DuckDB can reach files")
	}
	db, err := sql.Open("duckdb", file+"?"+settings.Encode())
	if err != nil {
		return err
	}
	db.SetMaxIdleConns(keptConnections)
	server := fasthttp.Server{MaxRequestBodySize: maxStatementBytes, Handler: func(call *fasthttp.RequestCtx) {
		switch {
		case string(call.Path()) == "/ready":
		case subtle.ConstantTimeCompare(call.Request.Header.Peek("Authorization"), []byte("Bearer "+token)) == 0:
			call.Error("wrong token", fasthttp.StatusUnauthorized)
		case string(call.Path()) == "/arrow":
			if err := export(file, call); err != nil {
				call.Error(err.Error(), fasthttp.StatusBadRequest)
			}
		default:
			if err := answer(db, call); err != nil {
				call.Error(err.Error(), fasthttp.StatusBadRequest)
			}
		}
	}}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	return errors.Join(server.Serve(listener), db.Close())
}

func answer(db *sql.DB, call *fasthttp.RequestCtx) error {
	statement := string(call.PostBody())
	start := time.Now()
	rows, err := db.Query(statement) // the driver has the whole result when this returns
	if err != nil {
		return err
	}
	elapsed := time.Since(start)
	defer func() { _ = rows.Close() }()
	call.Response.Header.Set("Elapsed-Ns", strconv.FormatInt(elapsed.Nanoseconds(), 10))
	if string(call.QueryArgs().Peek("rows")) == "none" {
		return nil
	}
	body, err := encode(rows)
	call.SetBody(body)
	return err
}

func encode(rows *sql.Rows) ([]byte, error) {
	columns, err := rows.ColumnTypes()
	if err != nil {
		return nil, err
	}
	values, targets := make([]any, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	body := []byte{'['}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		if len(body) > 1 {
			body = append(body, ',')
		}
		separator := byte('{')
		for i, column := range columns {
			name, nameErr := json.Marshal(column.Name())
			value, valueErr := json.Marshal(plain(values[i], column))
			if err := errors.Join(nameErr, valueErr); err != nil {
				return nil, err
			}
			body = append(append(append(append(body, separator), name...), ':'), value...)
			separator = ','
		}
		body = append(body, '}')
	}
	return append(body, ']'), rows.Err()
}

// plain gives decimals and dates the form that they have in tarn's answers.
func plain(value any, column *sql.ColumnType) any {
	switch v := value.(type) {
	case duckdb.Decimal:
		return json.Number(v.String())
	case time.Time:
		if column.DatabaseTypeName() == "DATE" {
			return v.Format(time.DateOnly)
		}
	}
	return value
}
