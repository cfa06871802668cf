package postgres

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"

	"tarn/internal/ingest/load"
)

// transaction is one of Postgres's, or with no messages only word that the stream has come so far.
type transaction struct {
	id  uint32
	end pglogrepl.LSN
	// at is when it was committed, by this machine's clock, or when the word was sent.
	at time.Time
	// messages has each after its length.
	messages load.Spool
	// relations has those among the messages. needsSurvey is set if a table is truncated, or a value left out.
	relations   []*pglogrepl.RelationMessage
	needsSurvey bool
}

func (t *transaction) weight() int64 { return min(t.messages.Size+transactionOverhead, queueBytes) }

// discard leaves a file that cannot be removed to the next start.
func (t *transaction) discard() { _ = t.messages.Close() }

func writeMessage(out *bufio.Writer, message []byte) error {
	_, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(len(message)))) // The writer keeps its error.
	_, err := out.Write(message)
	return err
}

// messageReader reads transactions back.
type messageReader struct {
	in      bufio.Reader
	message []byte
}

// each gives messages that are valid during the visit.
func (m *messageReader) each(transactions []*transaction, visit func(message []byte) error) error {
	for _, t := range transactions {
		for m.in.Reset(t.messages.From(0)); ; {
			size, err := binary.ReadUvarint(&m.in)
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
			m.message = slices.Grow(m.message[:0], int(size))[:size]
			if _, err := io.ReadFull(&m.in, m.message); err != nil {
				return err
			}
			if err := visit(m.message); err != nil {
				return err
			}
		}
	}
	return nil
}

func sizeOf(transactions []*transaction) (size int64) {
	for _, t := range transactions {
		size += t.messages.Size
	}
	return size
}

// partBytes is the memory of each part, for its spool and as much for its buffer.
const partBytes = 16 << 10

// byOrigin deals the messages out to a part for each origin. The caller discards the parts, also after an error.
func (m *messageReader) byOrigin(transactions []*transaction, origins []*origin, tempDir string) ([]*transaction, error) {
	needsSurvey := slices.ContainsFunc(transactions, func(t *transaction) bool { return t.needsSurvey })
	parts, outs, byLeaf := make([]*transaction, len(origins)), make([]*bufio.Writer, len(origins)), map[uint32]*bufio.Writer{}
	for i, o := range origins {
		parts[i] = &transaction{messages: load.Spool{Dir: tempDir, MemoryBytes: partBytes}, needsSurvey: needsSurvey}
		outs[i] = bufio.NewWriterSize(&parts[i].messages, partBytes)
		for _, l := range o.Leaves {
			byLeaf[l.OID] = outs[i]
		}
	}
	err := m.each(transactions, func(message []byte) (err error) {
		if pglogrepl.MessageType(message[0]) == pglogrepl.MessageTypeTruncate {
			for _, out := range outs {
				err = cmp.Or(err, writeMessage(out, message))
			}
			return err
		}
		// Every other kind that is kept starts with its relation.
		if out := byLeaf[binary.BigEndian.Uint32(message[1:])]; out != nil {
			err = writeMessage(out, message)
		}
		return err
	})
	for _, out := range outs {
		err = cmp.Or(err, out.Flush())
	}
	return parts, err
}
