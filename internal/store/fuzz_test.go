package store

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/durable"
	"tarn/internal/base/row"
	"tarn/internal/store/backup"
	"tarn/internal/store/datadir"
	"tarn/tail"
)

// recordingLog keeps what is appended.
type recordingLog struct {
	tail.Log
	records [][]byte
}

func (l *recordingLog) Append(records [][]byte) error {
	l.records = append(l.records, records...)
	return l.Log.Append(records)
}

// FuzzStored reads its input as a record of the log, as a backup, and as an edit to one member of a
// sound backup whose inventory is then made to agree.
func FuzzStored(f *testing.F) {
	s, err := Open(configOn(vfs.NewMem()))
	check(f, err)
	log := &recordingLog{Log: s.Role.term.Load().log}
	s.Role.term.Load().log = log
	for _, next := range story[:7] {
		check(f, next.run(s))
	}
	taken, err := takeBackup(s)
	check(f, err)
	var sound bytes.Buffer
	check(f, taken.WriteTar(&sound))
	taken.Close()
	state, err := describe(s)
	check(f, errors.Join(err, s.Close()))
	for i, record := range log.records {
		f.Add(record, byte(0), uint16(0))
		f.Add([]byte{'1'}, byte(2+3*i), uint16(40))
	}
	f.Add(sound.Bytes(), byte(1), uint16(0))
	f.Fuzz(func(t *testing.T, data []byte, choice byte, at uint16) {
		switch choice {
		case 0:
			expectRecordOrRefusal(t, data)
		case 1:
			expectRestoredOrRefusal(t, data, state)
		default:
			expectRestoredOrRefusal(t, editMember(t, sound.Bytes(), int(choice), int(at), data), state)
		}
	})
}

// expectRecordOrRefusal holds the entries that were decoded to coming back the same once encoded again.
func expectRecordOrRefusal(t *testing.T, record []byte) {
	sections, err := decodeRecord(record)
	if err != nil && !errors.Is(err, durable.ErrDamaged) && !errors.Is(err, durable.ErrNewerFormat) {
		t.Fatalf("the refusal %q is of no known kind", err)
	}
	for _, section := range sections {
		for i := range section.entries {
			entry := &section.entries[i]
			if entry.Key == nil {
				continue
			}
			again, err := decodeEntries(appendKeyedEntry(nil, entry))
			if check(t, err); again[0].ID != entry.ID || again[0].Tombstone != entry.Tombstone ||
				!bytes.Equal(again[0].Key, entry.Key) || !bytes.Equal(again[0].Row, entry.Row) {
				t.Fatalf("the entry %v comes back as %v", entry, &again[0])
			}
		}
	}
}

func expectRestoredOrRefusal(t *testing.T, archive []byte, state string) {
	fs := vfs.NewMem()
	if _, err := backup.Restore(ctx, datadir.Dir{FS: fs, Path: dataDir}, bytes.NewReader(archive)); err != nil {
		if left := slices.Concat(filesUnder(t, fs, dataDir+"/lake"), filesUnder(t, fs, dataDir+"/log")); len(left) > 0 {
			t.Fatalf("a refused restore leaves %v", left)
		}
		return
	}
	_, err := backup.Verify(bytes.NewReader(archive))
	check(t, err)
	expectOnOpening(t, fs, "after the restore", state)
}

// editMember overwrites a part of one member, and corrects the checksum that the inventory has for it.
func editMember(t *testing.T, archive []byte, member, at int, edit []byte) []byte {
	listed, err := backup.Verify(bytes.NewReader(archive))
	check(t, err)
	members := tar.NewReader(bytes.NewReader(archive))
	_, err = members.Next()
	check(t, err)
	contents := make([][]byte, len(listed.Files))
	for i := range contents {
		_, err = members.Next()
		check(t, err)
		contents[i], err = io.ReadAll(members)
		check(t, err)
	}
	member %= len(contents)
	copy(contents[member][at%len(contents[member]):], edit)
	listed.Files[member].Checksum = crc32.Checksum(contents[member], durable.Castagnoli)
	inventory, err := json.Marshal(listed)
	check(t, err)
	var edited bytes.Buffer
	w := tar.NewWriter(&edited)
	add := func(name string, content []byte) {
		check(t, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))}))
		_, err := w.Write(content)
		check(t, err)
	}
	add(inventoryName, inventory)
	for i, content := range contents {
		add(listed.Files[i].Name, content)
	}
	check(t, w.Close())
	return edited.Bytes()
}

func TestMalformedRecordsAreRefused(t *testing.T) {
	entry := appendEntry(nil, putEntry, 1, keyOf(1), 0, cells{1, 2, 3}.fields())
	for name, record := range map[string][]byte{
		"a tag alone":          {byte(dropSection)},
		"a body cut short":     appendSection(nil, rowsSection, 1, entry)[:8],
		"an entry cut short":   appendSection(nil, rowsSection, 1, entry[:len(entry)-1]),
		"an entry of no kind":  appendSection(nil, rowsSection, 1, append([]byte{9}, entry[1:]...)),
		"files without a list": appendSection(nil, filesSection, 1, row.AppendBytes(nil, "null")),
		"an endless mark":      appendSection(nil, markSection, 1, bytes.Repeat([]byte{0xff}, binary.MaxVarintLen64+1)),
	} {
		if _, err := decodeRecord(record); !errors.Is(err, durable.ErrDamaged) {
			t.Errorf("%s gives %v", name, err)
		}
	}
}
