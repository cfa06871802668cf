package debezium

import (
	"encoding/binary"
	"testing"

	"tarn/internal/ingest/load"
)

// A tombstone whose key seemed untouched would be dropped, or take the version of an older row.
func TestKeyPastTheLimitMayHaveBeenWritten(t *testing.T) {
	var keys Keys
	var key []byte
	for i := range uint64(maxKeys + 1) {
		key = binary.AppendUvarint(key[:0], i)
		if err := keys.Write(key, load.Row{}, func(load.Row) error { return nil }); err != nil {
			t.Fatal(err)
		}
	}
	if isWritten, isPresent := keys.Written(key); !isWritten || !isPresent {
		t.Errorf("the last key is written: %t, and present: %t", isWritten, isPresent)
	}
}
