package suite

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"tarn/internal/base/sqltext"
)

// DuckDB runs a query on the reference, and gives its rows as an array of JSON objects.
type DuckDB func(ctx context.Context, sql string) ([]byte, error)

// maxRows bounds the rows of an answer that is compared, and so the memory that this takes.
const maxRows = 500_000

var errTooManyRows = fmt.Errorf("there are over %d rows to compare", maxRows)

func (d DuckDB) describe(ctx context.Context, query string) (columns []column, err error) {
	body, err := d(ctx, "DESCRIBE FROM (\n"+query+"\n)")
	if err != nil {
		return nil, err
	}
	return columns, decode(body, &columns)
}

// columnName is what a column is called where its own name could be missing or repeated.
func columnName(i int) string { return "c" + strconv.Itoa(i) }

// rows gives those of a query that pass the clauses, which call its columns by columnName.
func (d DuckDB) rows(ctx context.Context, query string, columns []column, clauses string) ([]row, error) {
	names, texts := make([]string, len(columns)), make([]string, len(columns))
	for i, c := range columns {
		names[i], texts[i] = columnName(i), c.asText(columnName(i))
	}
	body, err := d(ctx, fmt.Sprintf("SELECT [%s] AS cells FROM (\n%s\n) answer(%s) %s LIMIT %d",
		strings.Join(texts, ", "), query, strings.Join(names, ", "), clauses, maxRows+1))
	if err != nil {
		return nil, err
	}
	var answer []struct{ Cells row }
	if err := decode(body, &answer); err != nil {
		return nil, err
	}
	if len(answer) > maxRows {
		return nil, errTooManyRows
	}
	rows := make([]row, len(answer))
	for i := range answer {
		rows[i] = answer[i].Cells
	}
	for i, c := range columns {
		if !c.isNested() {
			continue
		}
		for _, r := range rows {
			if text, ok := r[i].(string); ok {
				if r[i], err = decodeNested(text); err != nil {
					return nil, err
				}
			}
		}
	}
	return rows, nil
}

// resembling returns clauses that keep every row that could match one of these, and few others.
func resembling(rows []row, columns []column) string {
	conditions, names := []string{"true"}, make([]string, len(columns))
	for i, c := range columns {
		names[i] = columnName(i)
		if condition := c.amongValues(rows, i); condition != "" {
			conditions = append(conditions, fmt.Sprintf("(%s IS NULL OR %s)", names[i], condition))
		}
	}
	return fmt.Sprintf("WHERE %s QUALIFY row_number() OVER (PARTITION BY %s) <= %d",
		strings.Join(conditions, " AND "), strings.Join(names, ", "), len(rows))
}

// amongValues is a condition that the ith column has one of the rows' values, or "" if there is no cheap one.
func (c column) amongValues(rows []row, i int) string {
	// Each range is tried on every row, while a list is looked up.
	const maxRanges = 200
	if c.skipped || c.isNested() || c.isFloat() && len(rows) > maxRanges {
		return ""
	}
	name := columnName(i)
	values, ranges := []string{"NULL"}, []string{"NOT isfinite(" + name + ")"}
	for _, r := range rows {
		text, ok := r[i].(string)
		if !ok {
			continue
		}
		if strings.Contains(text, "\x00") {
			return ""
		}
		values = append(values, sqltext.Quote(text))
		if number, err := strconv.ParseFloat(text, 64); c.isFloat() && err == nil && !math.IsNaN(number-number) {
			margin := approximate{number, c.tolerance()}.margin()
			ranges = append(ranges, fmt.Sprintf("abs(%s - '%g'::DOUBLE) <= %e", name, number, 2*margin))
		}
	}
	if c.isFloat() {
		return strings.Join(ranges, " OR ")
	}
	return c.asText(name) + " IN (" + strings.Join(values, ", ") + ")"
}
