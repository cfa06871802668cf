package tenants

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

// rows are an answer in a form that both protocols share.
type rows [][]cell

// A cell from Postgres has no column.
type cell struct{ column, text string }

const nullText = "<nil>"

// readJSON reads an array of flat objects, and keeps the order of their columns and the digits of their numbers.
func readJSON(body []byte) (all rows, err error) {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && json.Valid(body) {
			return all, nil
		} else if err != nil {
			return nil, fmt.Errorf("malformed JSON: %w", err)
		}
		if token == json.Delim('{') {
			all = append(all, nil)
		} else if column, ok := token.(string); ok && len(all) > 0 {
			var value any
			if err := decoder.Decode(&value); err != nil {
				return nil, fmt.Errorf("malformed JSON: %w", err)
			}
			all[len(all)-1] = append(all[len(all)-1], cell{column, fmt.Sprint(value)})
		}
	}
}

// readTuples reads rows of Postgres in text, and the command's tag after them.
func readTuples(body []byte) (all rows, err error) {
	malformed := errors.New("malformed rows")
	for !bytes.HasPrefix(body, []byte("SELECT ")) {
		if len(body) < 2 {
			return nil, malformed
		}
		row := make([]cell, binary.BigEndian.Uint16(body))
		body = body[2:]
		for i := range row {
			if len(body) < 4 {
				return nil, malformed
			}
			length := int(int32(binary.BigEndian.Uint32(body)))
			switch body = body[4:]; {
			case length > len(body):
				return nil, malformed
			case length < 0:
				row[i].text = nullText
			default:
				row[i].text, body = string(body[:length]), body[length:]
			}
		}
		all = append(all, row)
	}
	return all, nil
}

// equal names the first difference.
func (r rows) equal(want rows) error {
	if len(r) != len(want) {
		return fmt.Errorf("want %d rows, not %d", len(want), len(r))
	}
	for i, row := range r {
		if len(row) != len(want[i]) {
			return fmt.Errorf("want %d columns, not %d", len(want[i]), len(row))
		}
		for j, got := range row {
			if w := want[i][j]; !got.equal(w) {
				return fmt.Errorf("want %s = %s in row %d, not %s", w.column, w.text, i+1, got.text)
			}
		}
	}
	return nil
}

func (c cell) equal(want cell) bool {
	const tolerance = 1e-9
	if c.column != "" && c.column != want.column {
		return false
	}
	if c.text == want.text || !isRounded(want.column) {
		return c.text == want.text
	}
	a, errA := strconv.ParseFloat(c.text, 64)
	b, errB := strconv.ParseFloat(want.text, 64)
	return errA == nil && errB == nil && math.Abs(a-b) <= tolerance*max(1, math.Abs(b))
}

// isRounded reports whether a column's last digits may depend on the order in which numbers were added.
func isRounded(column string) bool {
	aggregate, _, _ := strings.Cut(column, "_")
	return aggregate == "avg" || aggregate == "stddev" || aggregate == "variance"
}
