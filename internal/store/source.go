package store

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"tarn/internal/base/schema"
)

// advance gives a source its next position.
type advance struct {
	Source string `json:"source"`
	schema.Position
}

// resumption holds a commit to the position from which it goes on, so that no change of a source counts twice.
type resumption struct {
	source *schema.Source
	from   *schema.Position
}

func (r *resumption) holds(head *Snapshot, earlier []*proposal) bool {
	if r == nil {
		return true
	}
	movesToo := func(p *proposal) bool { return p.resumes != nil && p.resumes.source.ID == r.source.ID }
	return head.SourcePosition(r.source) == r.from && !slices.ContainsFunc(earlier, movesToo)
}

// SourcePosition returns nil for a source that does not exist.
func (s *Snapshot) SourcePosition(source *schema.Source) *schema.Position {
	return s.positions[source.ID]
}

// BeginForSource starts a commit that may write to the tables that a source mirrors. It fails with ErrOvertaken unless
// the source is still at a position, which is nil for a new one.
func (s *Store) BeginForSource(ctx context.Context, source *schema.Source, from *schema.Position) (*Tx, error) {
	tx, err := s.Begin(ctx)
	if err == nil {
		tx.proposal.resumes = &resumption{source, from}
	}
	return tx, err
}

func (tx *Tx) isForMirrorOf(table *schema.Table) bool {
	return tx.proposal.resumes != nil && table.MirroredBy == tx.proposal.resumes.source.Name
}

// SetSources replaces all sources. A new one needs a position in the same commit.
func (tx *Tx) SetSources(sources []*schema.Source) error {
	return tx.appendJSON(sourcesSection, Catalog, sources)
}

// Advance gives the source of BeginForSource its next position.
func (tx *Tx) Advance(to schema.Position) error {
	body, err := json.Marshal(advance{tx.proposal.resumes.source.ID, to})
	tx.progress = appendSection(tx.progress, positionSection, Catalog, body)
	return err
}

func (s *Snapshot) setSources(sources []*schema.Source) {
	s.Catalog, s.positions = s.Catalog.WithSources(s.Commit, sources), maps.Clone(s.positions)
	maps.DeleteFunc(s.positions, func(id string, _ *schema.Position) bool {
		return !slices.ContainsFunc(sources, func(source *schema.Source) bool { return source.ID == id })
	})
}

func (s *Snapshot) advance(by *advance) {
	next, positions := by.Position, make(map[string]*schema.Position, len(s.positions)+1)
	if last := s.positions[by.Source]; last != nil && next.Memo == nil {
		next.Memo = last.Memo
	}
	maps.Copy(positions, s.positions)
	positions[by.Source], s.positions = &next, positions
}
