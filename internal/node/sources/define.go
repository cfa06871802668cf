package sources

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/ingest/source"
	"tarn/internal/store"
)

const (
	// maxSources bounds the metrics, and the work of a commit, which copies all positions.
	maxSources = 256
	// askLimit bounds a statement's dealings with the other server.
	askLimit = 30 * time.Second
	// settleLimit is how long a statement waits for a source to follow, so that small tables are filled when it returns.
	settleLimit = 5 * time.Second
)

// Execute runs a CREATE, ALTER or DROP SOURCE.
func (m *Manager) Execute(ctx context.Context, sql sqltext.Statement) error {
	s, err := parse(sql)
	if err != nil {
		return err
	}
	if err := m.change(ctx, s); err != nil {
		return err
	}
	if changed := m.config.Store.Head().Catalog.Source(s.name); changed != nil {
		m.awaitSettled(ctx, changed)
	}
	return nil
}

func (m *Manager) awaitSettled(ctx context.Context, source *schema.Source) {
	if r := m.runnerOf(source); r != nil {
		select {
		case <-r.settled:
		case <-ctx.Done():
		case <-time.After(settleLimit):
		}
	}
}

func (m *Manager) change(ctx context.Context, s statement) error {
	release, err := m.claim(ctx, s.name)
	if err != nil {
		return err
	}
	defer release()
	old := m.config.Store.Head().Catalog.Source(s.name)
	switch {
	case s.ifPossible && (s.action == create) == (old != nil):
		return nil
	case s.action == create && old != nil:
		return fault.Bad(fault.StateDuplicateObject, "source %q already exists; alter it, or drop it first", old.Name)
	case s.action == create:
		id := strings.ToLower(rand.Text()[:16])
		next := &schema.Source{Name: s.name, ID: id, Connection: s.connection, Options: s.options}
		plan, err := m.prepare(ctx, nil, next, nil)
		if err != nil {
			return err
		}
		return m.storePlanned(ctx, nil, next, plan)
	case old == nil:
		return fault.Bad(fault.StateUndefinedObject, "source %q does not exist; GET /sources lists those that do", s.name)
	case s.action == resume && m.runnerOf(old).isWorking():
		return nil
	case s.action == set || s.action == restart:
		return m.alter(ctx, old, s)
	}
	if m.halt(old); s.action == drop {
		return m.drop(ctx, old, s.force)
	}
	next := *old
	next.IsPaused = s.action == pause
	return m.store(ctx, old, &next, nil, nil)
}

// alter halts a source only for a change that will be taken, since a copy would start over.
func (m *Manager) alter(ctx context.Context, old *schema.Source, s statement) error {
	next := *old
	next.Options = map[string]string{}
	maps.Copy(next.Options, old.Options)
	maps.Copy(next.Options, s.options)
	maps.DeleteFunc(next.Options, func(_, value string) bool { return value == "" })
	position := func() *schema.Position {
		if s.action == restart {
			return nil
		}
		return m.config.Store.Head().SourcePosition(old)
	}
	from := position()
	plan, err := m.prepare(ctx, old, &next, from)
	if err != nil {
		return err
	}
	if m.halt(old); position() != from {
		if plan, err = m.prepare(ctx, old, &next, position()); err != nil {
			return err
		}
	}
	return m.storePlanned(ctx, old, &next, plan)
}

// prepare has a source's connection check it, and completes it. from is nil if it is to start anew.
func (m *Manager) prepare(ctx context.Context, old, next *schema.Source, from *schema.Position) (source.Plan, error) {
	connection, err := m.config.connectionOf(next)
	if err != nil {
		return source.Plan{}, err
	}
	request := source.Request{Source: next, Catalog: m.config.Store.Head().Catalog, Before: old, Position: *cmp.Or(from, &schema.Position{})}
	next.Kind, next.Tables = connection.Kind(), nil
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	plan, err := connection.Prepare(ctx, request)
	next.Tables = plan.Tables
	return plan, source.Interrupted("check the source", err)
}

func (m *Manager) drop(ctx context.Context, old *schema.Source, force bool) error {
	asking, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	connection, err := m.config.connectionOf(old)
	if err == nil {
		err = source.Interrupted("release the source", connection.Release(asking, old))
	}
	if err != nil && !force {
		return fmt.Errorf("%w. DROP SOURCE %s FORCE drops it all the same, and leaves what the other server keeps for it", err, schema.Quote(old.Name))
	} else if err != nil {
		m.config.Logger.Warn("a source was dropped, and the other server may still keep its log", "source", old.Name, "cause", err)
	}
	return m.store(ctx, old, nil, nil, nil)
}

func (m *Manager) storePlanned(ctx context.Context, old, next *schema.Source, plan source.Plan) error {
	for _, name := range plan.Spent {
		delete(next.Options, name)
	}
	return m.store(ctx, old, next, plan.Create, &plan.Position)
}

// store commits a source in the place of another, with new tables and a position. Any of them may be nil.
func (m *Manager) store(ctx context.Context, old, next *schema.Source, tables []*schema.Table, to *schema.Position) error {
	data, subject := m.config.Store, cmp.Or(next, old)
	c, err := beginCommit(ctx, data, subject, data.Head().SourcePosition(subject))
	if err != nil {
		return err
	}
	defer c.tx.Close()
	if err := c.tx.Take(ctx, store.Catalog); err != nil {
		return err
	}
	catalog := data.Head().Catalog
	if !reflect.DeepEqual(catalog.Source(subject.Name), old) {
		return errOvertaken
	}
	all := slices.DeleteFunc(slices.Clone(catalog.Sources), func(each *schema.Source) bool { return each.ID == subject.ID })
	if next != nil && len(all) >= maxSources {
		return fault.Bad(fault.StateLimit, "there can be %d sources", maxSources)
	} else if next != nil {
		all = append(all, next)
	}
	for _, table := range tables {
		if catalog.Table(table.Name) != nil {
			return fault.Bad(fault.StateDuplicateTable, "the source would make a table %q, and there is one already; drop or rename that", table.Name)
		}
		if err := c.Define(nil, table); err != nil {
			return err
		}
	}
	if err := cmp.Or(c.freeMirrors(catalog, subject.Name, next), c.tx.SetSources(all)); err != nil {
		return err
	}
	return c.finish(to)
}

// freeMirrors makes ordinary tables of those that a source mirrors no longer. next is nil if it is dropped.
func (c *commit) freeMirrors(catalog *schema.Catalog, name string, next *schema.Source) error {
	for _, table := range catalog.Tables {
		isThis := func(kept string) bool { return catalog.Table(kept) == table }
		if table.MirroredBy != name || next != nil && slices.ContainsFunc(next.Tables, isThis) {
			continue
		}
		freed := table.Clone()
		freed.MirroredBy = ""
		if err := c.Define(table, freed); err != nil {
			return err
		}
	}
	return nil
}
