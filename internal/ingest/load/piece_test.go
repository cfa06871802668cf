package load

import (
	"testing"

	"tarn/internal/base/schema"
)

func TestAPieceEndsAtARowTooWideToKeep(t *testing.T) {
	var rows Assembler
	if err := rows.Reset(&schema.Table{}, &Options{}, nil); err != nil {
		t.Fatal(err)
	}
	p := newPiece(&rows)
	defer p.release()
	p.Text, p.Rows.Values = []byte("{}{}"), make([]byte, maxParsedBytes+1)
	if kept := p.Add(Extent{End: 2}, false, nil); kept || p.Wanted(2) || cap(p.Rows.Values) > 0 {
		t.Errorf("the row is kept: %v; more are wanted: %v; %d bytes are held", kept, p.Wanted(2), cap(p.Rows.Values))
	}
}
