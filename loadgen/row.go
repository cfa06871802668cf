package loadgen

import (
	"fmt"
	"strconv"
)

const (
	kvColumns      = "id BIGINT PRIMARY KEY, name VARCHAR, amount BIGINT, ts TIMESTAMP"
	createTableSQL = "CREATE TABLE kv (" + kvColumns + ")"

	// The steps are coprime to amounts, so that keys, and the generations of one key, take every amount.
	amounts              = 1000
	amountKeyStep        = 7919
	amountGenerationStep = 337

	rowDate       = "2026-01-02"
	rowDateMicros = 1_767_312_000_000_000
	secondsPerDay = 24 * 60 * 60
)

// A row is one generation of a key's row (L1).
type row struct {
	key        int64
	generation int64
}

// insertRowsSQL loads generation 0 of the keys from 0 up to keys.
func insertRowsSQL(keys int) string {
	return "INSERT INTO kv " + selectRows(kvValuesSQL(), 0, int64(keys))
}

// kvValuesSQL is generation 0 of the key i.
func kvValuesSQL() string {
	return fmt.Sprintf("i, 'n' || i, i * %d %% %d, TIMESTAMP '%s' + to_seconds(i %% %d)", amountKeyStep, amounts, rowDate, secondsPerDay)
}

func (r row) amount() int64 {
	return (r.key*amountKeyStep + r.generation*amountGenerationStep) % amounts
}

// appendJSON appends the row exactly as the server writes it.
func (r row) appendJSON(dst []byte) []byte {
	dst = append(dst, `{"id":`...)
	dst = strconv.AppendInt(dst, r.key, 10)
	dst = append(dst, `,"name":"n`...)
	dst = strconv.AppendInt(dst, r.key, 10)
	dst = append(dst, `","amount":`...)
	dst = strconv.AppendInt(dst, r.amount(), 10)
	return append(r.appendTime(append(dst, `,"ts":"`...)), `"}`...)
}

func (r row) second() int64 { return (r.key + r.generation) % secondsPerDay }

func (r row) unixMicros() int64 { return rowDateMicros + r.second()*1e6 }

func (r row) appendTime(dst []byte) []byte {
	second := r.second()
	dst = appendTimePart(append(dst, rowDate...), 'T', second/3600)
	dst = appendTimePart(dst, ':', second/60%60)
	return appendTimePart(dst, ':', second%60)
}

func (r row) appendName(dst []byte) []byte { return strconv.AppendInt(append(dst, 'n'), r.key, 10) }

// appendAnswer appends the body of a lookup that finds the row.
func (r row) appendAnswer(dst []byte) []byte {
	return append(r.appendJSON(append(dst, '[')), ']')
}

func appendTimePart(dst []byte, separator byte, value int64) []byte {
	return append(dst, separator, '0'+byte(value/10), '0'+byte(value%10))
}
