package node

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"

	"tarn/internal/node/access"
)

// heldStreamBytes is the size up to which a stream is kept, so that it can go to another leader.
const heldStreamBytes = 64 << 10

// forwardedStream is the rows of an ingest on their way to the leader.
type forwardedStream struct {
	from io.Reader
	// held is its start, and passed counts what has been read after that.
	held   bytes.Buffer
	passed int64
	// failure is what went wrong on the client's side.
	failure error
}

func (s *forwardedStream) Read(buffer []byte) (int, error) {
	n, err := s.from.Read(buffer)
	if s.passed += int64(n); err != io.EOF {
		s.failure = err
	}
	return n, err
}

// reader reads the stream from its start.
func (s *forwardedStream) reader() io.Reader {
	return io.MultiReader(bytes.NewReader(s.held.Bytes()), s)
}

// send fails with ErrNotTaken only if the stream can be sent again.
func (s *forwardedStream) send(ctx context.Context, forward Forwarder, leader *NotLeader, as access.Principal, terms Ingest) (*forwardOutcome, error) {
	if _, err := io.CopyN(&s.held, s.from, int64(heldStreamBytes-s.held.Len())); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	reply, err := forward.pipe(ctx, leader, as, func(out io.Writer) error {
		if err := json.NewEncoder(out).Encode(line{Ingest: &terms}); err != nil {
			return err
		}
		_, err := io.Copy(out, s.reader())
		return err
	})
	if errors.Is(err, ErrNotTaken) && s.passed > 0 {
		err = leader.Refused(err)
	}
	if err != nil {
		return nil, cmp.Or(s.failure, err)
	}
	defer func() { _ = reply.Close() }() // It has been read.
	var last line
	if err := json.NewDecoder(reply).Decode(&last); err != nil || last.End == nil {
		return nil, leader.Silent(cmp.Or(err, errMalformed))
	} else if last.End.Error != "" {
		return nil, cmp.Or(s.failure, last.End.failure())
	}
	return last.End, nil
}

// ingestStart tells a forwarded ingest from a transaction.
const ingestStart = `{"ingest":`

// ingestForwarded takes a line of terms, and the stream after it.
func (n *Node) ingestForwarded(caller *Caller, body *bufio.Reader, maxLoadBytes int64) (Reply, error) {
	var head line
	if text, err := body.ReadSlice('\n'); err != nil || json.Unmarshal(text, &head) != nil || head.Ingest == nil {
		return Reply{}, errMalformed
	}
	terms := *head.Ingest
	if terms.Mode < Upsert || terms.Mode > Replace || terms.IfExists != KeepTable && terms.IfExists != RefuseTable && terms.IfExists != RemakeTable {
		return Reply{}, errMalformed
	} else if err := CheckProducer(terms.Producer); err != nil {
		return Reply{}, err
	}
	terms.MaxBytes = maxLoadBytes
	ingested, err := n.ingestHere(caller, terms, body)
	if _, elsewhere := errors.AsType[*NotLeader](err); elsewhere {
		return Reply{}, err
	}
	end := forwardOutcome{Commit: ingested.Commit, Rows: ingested.Rows, Duplicate: ingested.Duplicate, Mark: ingested.Mark}
	end.fail(err)
	reply, err := json.Marshal(line{End: &end})
	return Reply{Bytes: append(reply, '\n'), Commit: end.Commit}, err
}
