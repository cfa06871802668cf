package parquetmeta

import "testing"

func TestRowGroupsThatReadersWouldCountOtherwiseAreRefused(t *testing.T) {
	// Each is a footer with one row group: its list of columns, and then its count of rows.
	const start, end = "\x49\x1c", "\x00\x00"
	for name, c := range map[string]struct {
		group string
		rows  int64
	}{
		"whole":                    {"\x19\x1c\x00" + "\x26\x06", 3},
		"columns that are numbers": {"\x19\x14\x00" + "\x26\x06", -1},
		"no count":                 {"\x19\x1c\x00", -1},
	} {
		footer := Footer{Thrift: []byte(start + c.group + end)}
		if err := footer.parse(); (err != nil) != (c.rows < 0) || err == nil && footer.Rows != c.rows {
			t.Errorf("%s: %d rows, %v", name, footer.Rows, err)
		}
	}
}
