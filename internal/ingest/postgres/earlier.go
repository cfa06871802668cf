package postgres

import (
	"hash/maphash"
	"io"

	"tarn/internal/ingest/load"
)

// earlierRows keeps the rows that a commit writes and then updates without their large values.
type earlierRows struct {
	// expected counts such updates that are yet to come. A hash that two keys share only keeps a row in vain.
	expected map[uint64]int32
	places   map[rowName]span
	rows     load.Spool
}

type rowName struct {
	origin int
	key    string
}

type span struct{ offset, size int64 }

// maxExpected bounds the memory of the maps. To update more rows costs about as much as to copy them.
const maxExpected = 1 << 20

var nameSeed = maphash.MakeSeed()

func hashOf(origin int, key []byte) uint64 { return maphash.Bytes(nameSeed, key) + uint64(origin) }

func newEarlierRows(tempDir string) earlierRows {
	return earlierRows{map[uint64]int32{}, map[rowName]span{}, load.Spool{Dir: tempDir}}
}

// close leaves a file that cannot be removed to the next start.
func (e *earlierRows) close() { _ = e.rows.Close() }

func (e *earlierRows) expect(origin int, key []byte) error {
	if e.expected[hashOf(origin, key)]++; len(e.expected) > maxExpected {
		return errCopyAgain
	}
	return nil
}

// offer is given every row that is written.
func (e *earlierRows) offer(origin int, key, fields []byte) error {
	if len(e.expected) == 0 || e.expected[hashOf(origin, key)] == 0 {
		return nil
	}
	e.places[rowName{origin, string(key)}] = span{e.rows.Size, int64(len(fields))}
	_, err := e.rows.Write(fields)
	return err
}

// take is for an update that was expected. It returns nil unless the commit has written the row.
func (e *earlierRows) take(origin int, key []byte) ([]byte, error) {
	e.expected[hashOf(origin, key)]--
	name := rowName{origin, string(key)}
	place, isKept := e.places[name]
	if !isKept {
		return nil, nil
	}
	delete(e.places, name)
	fields := make([]byte, place.size)
	_, err := io.ReadFull(e.rows.From(place.offset), fields)
	return fields, err
}
