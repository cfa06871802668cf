package debezium

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"encoding/json"
	"hash/maphash"

	"github.com/google/uuid"

	"tarn/internal/base/fault"
	"tarn/internal/ingest/load"
)

const usualPlaceholder = "__debezium_unavailable_value"

// placeholders has the JSON that stands for an unchanged value, in each type that can be large.
type placeholders struct {
	spellings map[string]bool
	longest   int
}

func (p *placeholders) fill(text string) {
	encoded, numbers := base64.StdEncoding.EncodeToString([]byte(text)), make([]int8, len(text))
	for i := range numbers {
		numbers[i] = int8(text[i])
	}
	// This is Java's UUID.nameUUIDFromBytes, which has no namespace.
	id := uuid.UUID(md5.Sum([]byte(text)))
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	hstore := map[string]string{text: text}
	p.spellings = map[string]bool{}
	for _, value := range []any{text, encoded, []string{text}, []string{encoded}, numbers, []uuid.UUID{id}, hstore, compact(hstore)} {
		spelling := compact(value)
		p.spellings[spelling], p.longest = true, max(p.longest, len(spelling))
	}
}

func compact(value any) string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // Strings and numbers cannot fail.
	return string(bytes.TrimSpace(text.Bytes()))
}

// maxIndent is how many times longer a placeholder may be for its white space.
const maxIndent = 16

func (p *placeholders) has(options *load.Options, value []byte) bool {
	if p.spellings == nil {
		p.fill(cmp.Or(options.Placeholder, usualPlaceholder))
	}
	if len(value) > maxIndent*p.longest {
		return false
	}
	if (value[0] == '[' || value[0] == '{') && bytes.ContainsAny(value, " \t\r\n") {
		var compacted bytes.Buffer
		return json.Compact(&compacted, value) == nil && p.spellings[compacted.String()]
	}
	return p.spellings[string(value)]
}

var errNoEarlierRow = fault.Bad(fault.StateBadData, "the event leaves a large value unchanged, and the table has no earlier row to take it from; "+
	"have Debezium take a snapshot of the row, and give the original table REPLICA IDENTITY FULL")

// Keys knows which keys one commit has written, so that an unchanged value of a row that is absent does not become NULL.
type Keys struct {
	// Get returns the committed row of a key, or nil.
	Get func(key []byte) ([]byte, error)
	// isPresent goes by the hashes of keys.
	isPresent map[uint64]bool
}

// maxKeys bounds the memory of Keys. A commit with more is no longer checked.
const maxKeys = 1 << 20

var keySeed = maphash.MakeSeed()

// Written reports whether the commit has written a key, and if so whether it has left a row. Past maxKeys, any may have.
func (k *Keys) Written(key []byte) (isWritten, isPresent bool) {
	if len(k.isPresent) == maxKeys {
		return true, true
	}
	isPresent, isWritten = k.isPresent[maphash.Bytes(keySeed, key)]
	return isWritten, isPresent
}

// Write passes a row on, unless it needs an earlier one that is not there.
func (k *Keys) Write(key []byte, r load.Row, write func(load.Row) error) error {
	if len(k.isPresent) == maxKeys {
		return write(r)
	}
	if r.HasUnchanged {
		isWritten, isPresent := k.Written(key)
		if !isWritten {
			stored, err := k.Get(key)
			if err != nil {
				return err
			}
			isPresent = stored != nil
		}
		if !isPresent {
			return errNoEarlierRow
		}
	}
	if err := write(r); err != nil {
		return err
	}
	if k.isPresent == nil {
		k.isPresent = map[uint64]bool{}
	}
	k.isPresent[maphash.Bytes(keySeed, key)] = !r.Deleted
	return nil
}
