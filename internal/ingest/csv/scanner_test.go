package csv

import (
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"tarn/internal/ingest/parse"
)

// FuzzCSVScanner compares with encoding/csv on what that accepts and leaves unchanged.
func FuzzCSVScanner(f *testing.F) {
	f.Add("a,\"b\"\"\nc\",\n\n\"\", d")
	f.Fuzz(func(t *testing.T, text string) {
		reference := csv.NewReader(strings.NewReader(text))
		reference.FieldsPerRecord = -1
		want, err := reference.ReadAll()
		if err != nil || strings.Contains(text, "\r") || !utf8.ValidString(text) || len(text) > maxCells {
			return
		}
		s := scanner{Window: parse.Window{Input: strings.NewReader(text)}, delimiter: ','}
		var got [][]string
		for err := s.next(); !errors.Is(err, io.EOF); err = s.next() {
			if err != nil {
				t.Fatal(err)
			}
			var record []string
			for _, c := range s.cells {
				record = append(record, string(c.text))
			}
			if s.Data[s.start] != '\n' {
				got = append(got, record)
			}
		}
		if !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
