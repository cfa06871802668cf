package postgres

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"

	"tarn/internal/base/wait"
	"tarn/internal/ingest/source"
)

// follower applies a slot's stream.
type follower struct {
	*session
	sink   source.Sink
	stream *stream
	// origins is what the tables reflect, and relations how the stream now spells the rows of each leaf. That is nil for
	// a table of the publication that is not the source's.
	origins   []*origin
	relations map[uint32]*relation
	// All changes up to reached have been committed, and stored is the last position that has. logEnd is Postgres's, of late.
	reached, stored, logEnd pglogrepl.LSN
	// seenAt has the end of the log when each new column was first seen, by the names of its table and itself.
	seenAt map[[2]string]pglogrepl.LSN
	// parents has the partitioned tables, and links stands for their partitions as of the last review.
	parents []uint32
	links   string
}

// reviewEvery is how soon a change of schema is noticed that the stream does not tell of. It is also how often the position
// is stored while no table changes.
const reviewEvery = 2 * time.Second

// follow returns only with an error.
func (s *session) follow(ctx context.Context, sink source.Sink) error {
	from, origins, err := readPosition(sink.Position())
	if err != nil {
		return s.stop("its stored position cannot be read: %v", err)
	}
	if err := s.checkSlot(ctx, from); err != nil {
		return err
	}
	stream, end, err := s.startStream(ctx, from, sink.TempDir())
	if err != nil {
		return err
	}
	defer end()
	f := &follower{
		session: s, sink: sink, stream: stream, origins: origins, relations: map[uint32]*relation{},
		reached: from, stored: from, seenAt: map[[2]string]pglogrepl.LSN{},
	}
	ticker := time.NewTicker(reviewEvery)
	defer ticker.Stop()
	for err = f.look(ctx); err == nil; {
		select {
		case <-ticker.C:
			err = f.look(ctx)
		case first, isOpen := <-stream.whole:
			if !isOpen {
				return stream.err
			}
			err = f.take(ctx, stream.gather(first))
		}
	}
	return err
}

// look finds what has happened outside the stream, and stores a position that has moved on without changes.
func (f *follower) look(ctx context.Context) error {
	asking, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	now, err := f.describe(asking)
	if err != nil {
		return err
	}
	if f.logEnd, err = f.session.logEnd(asking); err != nil {
		return err
	}
	// The transaction that has added a column may have more changes, which are still on their way.
	change, err := f.review(asking, now, func(o *origin, column string) bool {
		name := [2]string{o.Name, column}
		f.seenAt[name] = cmp.Or(f.seenAt[name], f.logEnd)
		return f.reached >= f.seenAt[name]
	})
	if err != nil {
		return err
	}
	if change != nil || f.reached > f.stored {
		err = f.commit(ctx, change, nil)
	}
	if err == nil {
		f.report(time.Time{})
	}
	return err
}

func (f *follower) report(currentAt time.Time) {
	f.sink.Report(source.Progress{CurrentAt: currentAt, Behind: int64(max(f.logEnd, f.reached) - f.reached)})
}

// take commits whole transactions together.
func (f *follower) take(ctx context.Context, transactions []*transaction) (err error) {
	var relations []*pglogrepl.RelationMessage
	var changing []*transaction
	var currentAt time.Time
	for _, t := range transactions {
		defer t.discard()
		f.reached, relations = max(f.reached, t.end), append(relations, t.relations...)
		if t.messages.Size > 0 {
			changing = append(changing, t)
		}
		// Word from a sender that is behind says nothing of the time that it has reached.
		if t.messages.Size > 0 || t.end >= f.logEnd {
			currentAt = t.at
		}
	}
	var change *schemaChange
	if relations != nil || changing != nil && f.parents != nil {
		change, err = f.reviewFor(ctx, changing, relations)
	}
	if err == nil && changing != nil {
		err = f.commit(ctx, change, changing)
	}
	if err == nil {
		f.report(currentAt)
	}
	return err
}

// reviewFor finds what some transactions have done besides their changes, such as attaching a partition (P1). It adds just
// the columns that the stream has come to.
func (f *follower) reviewFor(ctx context.Context, transactions []*transaction, relations []*pglogrepl.RelationMessage) (*schemaChange, error) {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	links, err := f.awaitVisible(ctx, transactions)
	if err != nil || relations == nil && links == f.links {
		return nil, err
	}
	f.links = links
	now, err := f.describe(ctx)
	if err != nil {
		return nil, err
	}
	return f.review(ctx, now, func(o *origin, name string) bool {
		isNamed := func(column *pglogrepl.RelationMessageColumn) bool { return column.Name == name }
		return slices.ContainsFunc(relations, func(r *pglogrepl.RelationMessage) bool {
			return o.leaf(r.RelationID) != nil && slices.ContainsFunc(r.Columns, isNamed)
		})
	})
}

// awaitVisible returns once queries see some transactions, and what stands for the partitions then. The stream has a
// commit before they do, and long before if it waits for a standby.
func (f *follower) awaitVisible(ctx context.Context, transactions []*transaction) (links string, err error) {
	// The stream has the low half of an ID, and the snapshot's newest gives the rest.
	const query = `SELECT bool_and(pg_visible_in_snapshot((newest + ((id - newest) << 32 >> 32))::text::xid8, snapshot)),
		(SELECT concat(count(*), ' ', sum(inhrelid::bigint + xmin::text::bigint)) FROM pg_inherits WHERE inhparent = ANY ($2))
		FROM pg_current_snapshot() snapshot, CAST(pg_snapshot_xmax(snapshot)::text AS bigint) newest, unnest($1::bigint[]) id`
	ids := make([]int64, len(transactions))
	for i, t := range transactions {
		ids[i] = int64(t.id)
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		var areVisible bool
		if err := f.QueryRow(ctx, query, ids, f.parents).Scan(&areVisible, &links); areVisible || err != nil {
			return links, err
		}
		if err := wait.For(ctx, pause); err != nil {
			return "", err
		}
	}
}

// commit stores the position that has been reached. change may be nil.
func (f *follower) commit(ctx context.Context, change *schemaChange, transactions []*transaction) error {
	tx, err := f.sink.Begin(ctx, sizeOf(transactions))
	if err != nil {
		return err
	}
	defer tx.Close()
	a := f.newApplier(tx)
	defer a.close()
	var memo []*origin
	if change != nil {
		f.origins, memo = change.origins, change.origins
		if err := a.addColumns(change.added); err != nil {
			return err
		}
	}
	if err := a.apply(ctx, transactions); err != nil {
		return err
	}
	position, err := positionAt(f.reached, memo)
	if err != nil {
		return err
	}
	if err := tx.Commit(position); err != nil {
		return err
	}
	f.stored = f.reached
	f.stream.committed.Store(uint64(f.stored))
	return nil
}
