package natslog

import (
	"bytes"
	"errors"
	"testing"

	"tarn/internal/base/durable"
	"tarn/tail"
)

// readStored returns the entries of messages that have been fetched.
func readStored(t *testing.T, messages ...[]byte) (entries []tail.SharedEntry) {
	r := &Reader{}
	for i, data := range messages {
		r.fetched = append(r.fetched, stored{tail.Position(i + 1), append([]byte{}, data...)})
	}
	for {
		entry, found, err := r.read(t.Context(), tail.Position(len(messages)))
		if err != nil && !errors.Is(err, durable.ErrDamaged) && !errors.Is(err, durable.ErrNewerFormat) {
			t.Fatalf("the refusal %q is of no known kind", err)
		} else if !found {
			return entries
		}
		entries = append(entries, entry)
	}
}

// FuzzMessages reads its input as a message, as the piece in a sound one, as a record that is cut into
// pieces after an entry that was left unfinished, and as a leader's answer.
func FuzzMessages(f *testing.F) {
	f.Add(encodeCommits(1, records("a", "bc")), byte(commitsKind), byte(firstPiece|lastPiece), uint16(3))
	f.Add(message{noteKind, firstPiece | lastPiece, 7, []byte("{}")}.encode(), byte(noteKind), byte(0), uint16(0))
	f.Add([]byte("short"), byte(commitsKind), byte(lastPiece), uint16(0))
	f.Fuzz(func(t *testing.T, data []byte, of, flags byte, cut uint16) {
		readStored(t, data)
		for _, entry := range readStored(t, message{kind(of), flags, 1, data}.encode()) {
			again, err := decodeEntry(1, commitsKind, encodeCommits(entry.First, entry.Records))
			check(t, err)
			expectRecords(t, again.Records, entry.Records)
		}

		body := encodeCommits(5, [][]byte{data, []byte("next")})
		at := int(cut) % len(body)
		entries := readStored(t, message{commitsKind, firstPiece, 1, data}.encode(),
			message{commitsKind, firstPiece, 1, body[:at]}.encode(), message{commitsKind, lastPiece, 1, body[at:]}.encode())
		if len(entries) != 1 || entries[0].First != 5 {
			t.Fatalf("the pieces give %v", entries)
		}
		expectRecords(t, entries[0].Records, [][]byte{data, []byte("next")})

		if head, err := decodeHead(data); err == nil && !bytes.Equal(head.encode(), data) {
			t.Fatalf("the answer is read as %v", head)
		}
	})
}
