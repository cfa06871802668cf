package sqlexec_test

import (
	"database/sql"
	"testing"

	_ "github.com/duckdb/duckdb-go/v2"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// plainDuckDB is the reference that tarn's answers are held to.
type plainDuckDB struct {
	t  testing.TB
	db *sql.DB
}

func openPlain(t testing.TB) plainDuckDB {
	db, err := sql.Open("duckdb", "?autoinstall_known_extensions=false&autoload_known_extensions=false")
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	return plainDuckDB{t, db}
}

// rows returns the result of a statement whose columns are text.
func (p plainDuckDB) rows(statement string, args ...any) (all [][]string) {
	p.t.Helper()
	rows, err := p.db.Query(statement, args...)
	check(p.t, err)
	columns, err := rows.Columns()
	check(p.t, err)
	for rows.Next() {
		values, targets := make([]string, len(columns)), make([]any, len(columns))
		for i := range values {
			targets[i] = &values[i]
		}
		check(p.t, rows.Scan(targets...))
		all = append(all, values)
	}
	check(p.t, rows.Err())
	return all
}
